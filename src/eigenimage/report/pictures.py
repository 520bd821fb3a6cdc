"""Drawing that every figure shares."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..io.atomic import atomic_output, check_output
from ..io.paths import StrPath

LONGEST_SIDE = 320
"""Images are thinned to about this many pixels, which is all that a figure can show."""


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def mosaic(grid: NDArray[Any]) -> NDArray[np.float64]:
    """Join a (rows, columns, h, w[, c]) grid of images into one, with NaN in the gaps."""
    step = -(-max(grid.shape[2:4]) // LONGEST_SIDE)
    grid = np.asarray(grid[:, :, ::step, ::step], dtype=np.float64)
    if grid.ndim == 5:
        grid = grid[..., :3] if grid.shape[4] in (3, 4) else grid.mean(axis=4)
    gap = max(1, max(grid.shape[2:4]) // 24)
    margins = [(0, gap) if axis in (2, 3) else (0, 0) for axis in range(grid.ndim)]
    grid = np.pad(grid, margins, constant_values=np.nan)
    rows, columns, h, w, *channels = grid.shape
    return grid.swapaxes(1, 2).reshape(rows * h, columns * w, *channels)[:-gap, :-gap]


def display_range(images: NDArray[Any]) -> tuple[float, float]:
    """Limits that a few hot pixels do not stretch."""
    low, high = np.nanpercentile(images.astype(np.float64), (0.05, 99.95))
    return float(low), float(high if high > low else low + 1)


def draw_images(
    axes: Axes, grid: NDArray[Any], title: str, limits: tuple[float, float] | None = None
) -> None:
    """Draw a (rows, columns, h, w[, c]) grid, with `limits` as black and white."""
    low, high = limits or display_range(grid)
    picture = ((mosaic(grid) - low) / (high - low)).clip(0, 1)
    axes.imshow(np.nan_to_num(picture, nan=1), cmap="gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_axis_off()


def at_full_contrast(grid: NDArray[Any]) -> NDArray[Any]:
    """Each of a (rows, columns, h, w[, c]) grid of basis pictures scaled to reach −1 or 1."""
    peaks = np.nan_to_num(np.abs(grid).max(axis=tuple(range(2, grid.ndim)), keepdims=True))
    return np.asarray(grid / np.where(peaks, peaks, 1))


def draw_patterns(axes: Axes, grid: NDArray[Any], title: str) -> None:
    draw_images(axes, at_full_contrast(grid), title, (-1, 1))


def draw_residuals(axes: Axes, grid: NDArray[Any], title: str = "Residual") -> None:
    """Draw differences about grey, with their scale in the title."""
    peak = float(np.nanpercentile(np.abs(grid), 99.9)) or 1.0
    draw_images(axes, grid, f"{title} (black to white is ±{peak:.3g})", (-peak, peak))


def check_picture_output(path: StrPath, *, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
    """Raise now what `save_figure` would raise after the work."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} does not name a picture. End it in .png, .jpg, .svg or .pdf.")
    check_output(path, overwrite=overwrite, inputs=inputs)


def save_figure(
    figure: Figure, path: StrPath, *, overwrite: bool, inputs: Iterable[StrPath] = ()
) -> None:
    check_picture_output(path, overwrite=overwrite)
    with atomic_output(path, overwrite=overwrite, inputs=inputs) as draft:
        figure.savefig(draft)
