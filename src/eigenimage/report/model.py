"""A model at a glance: its mean, basis and spectrum, and what it does to some images."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.components import leading_features, variances_of
from ..core.sizes import size_text
from ..core.stack import Stack
from ..core.survey import evenly_spaced
from .movie import draw_movie, movie_height, one_plane
from .pictures import display_range, draw_images, draw_patterns, draw_residuals, new_figure

EXAMPLES = 8


def model_figure(basis: Basis, method: str, stack: Stack | None = None) -> Figure:
    """Images without labels are taken for a movie, and get the components' time courses."""
    stack = None if stack is None else basis.checked(stack)
    is_movie = stack is not None and stack.labels is None and len(stack) > 2
    heights = [4.6]
    if stack is not None:
        examples = evenly_spaced(stack, EXAMPLES)
        originals, rebuilt = (one_plane(x, basis) for x in (examples, basis.reconstruct(examples)))
        h, w = originals.shape[1:3]
        heights += [movie_height(basis)] * is_movie
        heights.append(3 * (min(11.5 / len(examples) * h / w, 2) + 0.35))
    figure = new_figure(12, sum(heights))
    about = "" if basis.share_is_exact else "about "
    figure.suptitle(
        f"{method}, {size_text(basis.ranks)} components: "
        f"{about}{basis.explained_ratio:.1%} of the variance of {basis.count:,} images"
    )
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    mean, patterns, spectrum = panels[0].subplots(1, 3, width_ratios=(2, 4, 4))
    draw_images(mean, one_plane(basis.mean[None], basis)[None], "Mean")
    draw_patterns(patterns, leading_pictures(basis), "Leading basis pictures")
    draw_spectrum(spectrum, basis, method)
    if stack is not None:
        draw_reconstructions(panels[-1], originals, rebuilt)
        if is_movie:
            draw_movie(panels[1], basis, stack)
    return figure


def leading_pictures(basis: Basis, side: int = 6) -> Floats:
    """A grid of at most side × side basis pictures, the same for every method."""
    p, q = basis.coefficient_shape[:2]
    if basis.is_multilinear:
        features = leading_features(basis, variances_of(basis), side**2)
        pictures = np.concat([one_plane(basis.maps([at]), basis) for at in features])
    elif basis.second or p == 1:  # PCA's pictures form a list, so wrap it
        pictures = basis.pictures(1, side**2)[0]
    elif basis.left is None or basis.right is None:
        # One side's direction is the same in every line, so show it in all lines at once.
        units = np.eye(basis.ranks[0])[: side**2]
        units = units[:, None, :] if basis.left is None else units[:, :, None]
        pictures = basis.patterns(np.broadcast_to(units, (len(units), p, q)))
    else:
        return basis.pictures(side, side)
    columns = int(np.ceil(np.sqrt(len(pictures))))
    blanks = [(0, -len(pictures) % columns)] + [(0, 0)] * (pictures.ndim - 1)
    padded = np.pad(pictures, blanks, constant_values=np.nan)
    return padded.reshape(-1, columns, *pictures.shape[1:])


def draw_spectrum(axes: Axes, basis: Basis, method: str) -> None:
    total = 1.0 if basis.is_discriminant else basis.total_variance or 1.0
    for side, values in basis.spectrum.items():
        label = _side_called(side, basis, method)
        axes.semilogy(
            range(1, len(values) + 1), np.maximum(values / total, 1e-12), ".-", label=label
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("Discriminant" if basis.is_discriminant else "Component")
    axes.set_ylabel(
        "Fisher ratio: scatter between labels over that within"
        if basis.is_discriminant
        else "Share of the variance"
    )
    axes.set_title("Spectrum", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend()


def _side_called(side: str, basis: Basis, method: str) -> str:
    if method in ("eigenfaces", "fisherfaces"):
        return "Fisherfaces" if basis.is_discriminant else "Principal components"
    if side == "second":
        return "PCA of the {} × {} coefficients".format(*basis.ranks)
    if basis.is_multilinear:
        return f"Axis {side.removeprefix('axis')}, of {basis.lengths[int(side[4:]) - 1]}"
    factor, lines = ("L", "columns") if side == "left" else ("R", "rows")
    joined = f", joined {basis.fold.r} at a time" if basis.fold.r > 1 else ""
    return f"{factor}, of the {lines}{joined}"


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
