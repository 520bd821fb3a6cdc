"""Draws the README's picture from a simulated calcium movie: python docs/pictures/overview.py"""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from eigenimage import Eigenimage, denoise
from eigenimage.report.pictures import draw_images, draw_patterns, new_figure

FRAMES, SIDE, CELLS = 600, 128, 45

rng = np.random.default_rng(1)
y, x = np.ogrid[:SIDE, :SIDE]
centres = rng.uniform(8, SIDE - 8, (CELLS, 2))
radii = [np.hypot(y - row, x - column) / rng.uniform(3.5, 5.5) for row, column in centres]
cells = np.exp(-np.power(radii, 4)) * (1 - 0.6 * np.exp(-3 * np.square(radii)))
activity = lfilter([1], [1, -0.93], rng.random((CELLS, FRAMES)) < 0.012).T
tissue = gaussian_filter(rng.normal(size=(SIDE, SIDE)), 5)
truth = 2 + 6 * tissue + np.tensordot(0.8 + 3.5 * activity, cells, 1)
movie = rng.poisson(truth).astype(np.uint16)
clean = denoise(movie)

figure = new_figure(12, 3.3)
noisy, denoised, trace, basis = figure.subplots(1, 4, width_ratios=(1, 1, 1.25, 1))
frame, limits = activity.sum(axis=1).argmax(), (0.5, 8)
draw_images(noisy, movie[frame][None, None], "A frame of about two photons a pixel", limits)
draw_images(denoised, clean[frame][None, None], "denoise(movie), with nothing tuned", limits)
row, column = np.unravel_index(truth[:300].var(axis=0).argmax(), (SIDE, SIDE))
lines = (movie, "recorded", "0.78", 0.8), (truth, "true", "k", 1), (clean, "denoised", "#d55e00", 1)
for stack, label, colour, width in lines:
    trace.plot(stack[:300, row, column], color=colour, linewidth=width, label=label)
trace.set(xlabel="Frame", ylabel="Photons")
trace.set_title("One pixel of a cell", fontsize=10)
trace.legend(frameon=False, fontsize=8)
trace.spines[["top", "right"]].set_visible(False)
draw_patterns(basis, Eigenimage(4).fit(movie).basis_pictures(), "The leading 4 × 4 eigenimages")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
