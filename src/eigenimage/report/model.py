"""A model at a glance: its mean, basis and spectrum, and what it does to some images."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.sizes import size_text
from ..core.stack import Stack
from ..core.survey import evenly_spaced
from .pictures import display_range, draw_images, draw_patterns, draw_residuals, new_figure

EXAMPLES = 8
_SIDES = {"left": "L (columns)", "right": "R (rows)", "second": "second stage"}


def model_figure(basis: Basis, method: str, stack: Stack | None = None) -> Figure:
    examples = None if stack is None else evenly_spaced(basis.checked(stack), EXAMPLES)
    heights = [4.6]
    if examples is not None:
        h, w = examples.shape[1:3]
        heights.append(3 * (min(11.5 / len(examples) * h / w, 2) + 0.35))
    figure = new_figure(12, sum(heights))
    about = "" if basis.share_is_exact else "about "
    figure.suptitle(
        f"{method}, {size_text(basis.ranks)} components: "
        f"{about}{basis.share:.1%} of the variance of {basis.count:,} images"
    )
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    mean, patterns, spectrum = panels[0].subplots(1, 3, width_ratios=(2, 4, 4))
    draw_images(mean, basis.mean[None, None], "Mean")
    draw_patterns(patterns, leading_pictures(basis), "Leading basis pictures")
    draw_spectrum(spectrum, basis)
    if examples is not None:
        draw_reconstructions(panels[1], examples, basis.reconstruct(examples))
    return figure


def leading_pictures(basis: Basis, side: int = 6) -> Floats:
    """A grid of at most side × side basis pictures, the same for every method."""
    p, q = basis.coefficient_shape[:2]
    if basis.second or p == 1:  # PCA's pictures form a list, so wrap it
        pictures = basis.pictures(1, side**2)[0]
    elif basis.left is None or basis.right is None:
        # One side's direction is the same in every line, so show it in all lines at once.
        units = np.eye(basis.ranks[0])[: side**2]
        units = units[:, None, :] if basis.left is None else units[:, :, None]
        pictures = basis.patterns(np.broadcast_to(units, (len(units), p, q)))
    else:
        return basis.pictures(side, side)
    columns = int(np.ceil(np.sqrt(len(pictures))))
    blanks = ((0, -len(pictures) % columns), (0, 0), (0, 0))
    padded = np.pad(pictures, blanks, constant_values=np.nan)
    return padded.reshape(-1, columns, *pictures.shape[1:])


def draw_spectrum(axes: Axes, basis: Basis) -> None:
    total = basis.energy / max(1, basis.count - 1) or 1.0
    for side, variances in basis.spectrum.items():
        shares = np.maximum(variances / total, 1e-12)
        axes.semilogy(range(1, len(shares) + 1), shares, ".-", label=_SIDES[side])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Component", ylabel="Share of the variance")
    axes.set_title("Spectrum", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend()


def draw_reconstructions(
    panel: Figure | SubFigure, originals: NDArray[Any], reconstructions: NDArray[Any]
) -> None:
    top, middle, bottom = panel.subplots(3)
    limits = display_range(originals)
    draw_images(top, originals[None], "Original", limits)
    draw_images(middle, reconstructions[None], "Reconstruction", limits)
    draw_residuals(bottom, (originals - reconstructions)[None])


def figure_1(pca: Basis, eigenimages: Basis) -> Figure:
    """The Eigenimages paper's figure: PCA's vectors look like faces, eigenimages like stripes."""
    figure = new_figure(10, 5.3)
    left, right = figure.subplots(1, 2)
    draw_patterns(left, leading_pictures(pca), "Leading eigenvectors (PCA)")
    draw_patterns(right, leading_pictures(eigenimages), "Leading eigenimages")
    return figure
