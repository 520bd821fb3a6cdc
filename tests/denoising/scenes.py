"""Seeded clean stacks, the noise to put on them, and the measure of what is left."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter


def blobs(n=24, h=48, w=48):
    """Unrelated images of soft-edged ellipses, between 40 and 200."""
    rng = np.random.default_rng(1)
    rows, columns = np.ogrid[:h, :w]
    images = np.zeros((n, h, w))
    for image in images:
        for y, x, a, b, level in rng.random((4, 5)):
            inside = np.hypot((rows / h - y) / (0.1 + a / 4), (columns / w - x) / (0.1 + b / 4)) < 1
            image[inside] = level
    return 40 + 160 * gaussian_filter(images, (0, 1, 1))


def still(n=64, h=40, w=40):
    """One finely textured scene, n times."""
    texture = gaussian_filter(np.random.default_rng(2).normal(size=(h, w)), 0.7)
    return np.repeat([100 + 50 * texture], n, axis=0)


def cells(n=96, h=40, w=40):
    """Cells that flash and fade on a still background."""
    rng = np.random.default_rng(3)
    rows, columns = np.ogrid[:h, :w]
    spots = [
        np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 12) for y, x in rng.random((9, 2)) * h
    ]
    traces = lfilter([60], [1, -0.85], rng.random((n, 9)) < 0.03, axis=0)
    return still(n, h, w) + np.tensordot(traces, spots, 1)


def discs(n=64, side=48):
    """Hard-edged discs of several brightnesses up to about 1, drifting over exact black."""
    rows, columns = np.ogrid[:side, :side]
    images = np.zeros((n, side, side))
    for y, x, down, right, size, level in np.random.default_rng(5).random((6, 6)):
        for t, image in enumerate(images):
            centre = (np.array([y, x]) * side + (np.array([down, right]) - 0.5) * t) % side
            image += (0.4 + level) * (
                np.hypot(rows - centre[0], columns - centre[1]) < 2 + 4 * size
            )
    return images / images.max()


def confetti(n=60, side=32, count=16, size=5, norm=2):
    """Overlapping hard-edged shapes of up to 1 on black, so many that few tiles lack an edge.

    They are discs, or diamonds if `norm` is 1.
    """
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[:side, :side]
    images = np.zeros((n, side, side))
    for image in images:
        for y, x, radius, level in rng.random((count, 4)):
            inside = abs(rows - y * side) ** norm + abs(columns - x * side) ** norm
            image[inside < (1 + size * radius) ** norm] = 0.3 + 0.7 * level
    return images


def white(clean, sigma):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def photons(rates):
    return np.random.default_rng(0).poisson(rates).astype(float)


def rms(difference):
    return np.sqrt(np.mean(np.square(difference, dtype=float)))


def gain(clean, noisy, denoised):
    """In dB."""
    clean = clean.astype(float)
    return 20 * np.log10(rms(noisy - clean) / rms(denoised - clean))


def best_blur(clean, noisy):
    """The gain of a Gaussian blur that is told the answer."""
    widths = 0.5 * 1.3 ** np.arange(9)
    return max(gain(clean, noisy, gaussian_filter(noisy, w, axes=(1, 2))) for w in widths)
