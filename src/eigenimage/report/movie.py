"""A movie as a model sees it: each leading map beside its time course, and each frame's error."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from numpy.typing import NDArray

from ..core.arrays import Array, Floats, to_host
from ..core.basis import Basis
from ..core.blocks import map_blocks
from ..core.components import feature_name, image_shape_of, leading_features, variances_of
from ..core.stack import Stack
from ..core.variance import reconstruction_errors
from .pictures import LONGEST_SIDE

MAPS, ROW_HEIGHT, MOST_LINES = 6, 1.25, 10


def movie_height(basis: Basis) -> float:
    return ROW_HEIGHT * (min(MAPS, math.prod(basis.coefficient_shape)) + 1.4)


def draw_movie(panel: SubFigure, basis: Basis, stack: Stack) -> None:
    variances = variances_of(basis, stack)
    features = leading_features(basis, variances, MAPS)
    coefficients = basis.project(stack, lazy=True)
    courses = np.concat(map_blocks(partial(_columns, features), coefficients)).T
    grid = panel.subplots(len(features) + 1, 2, width_ratios=(1, 6), squeeze=False)
    for (left, right), feature, course in zip(grid, features, courses, strict=False):
        _draw_map(left, one_plane(basis.maps([feature]), basis)[0])
        title = feature_name(basis, feature)
        if variances is not None and basis.energy:
            ratio = variances[feature] / basis.total_variance
            title += f": {ratio:.1%} of the variance"
        _draw_course(right, stack, course, title)
        right.tick_params(labelbottom=False)
    grid[0, 0].set_title("Map (red adds)", fontsize=9)
    grid[-1, 0].set_axis_off()
    errors = np.sqrt(reconstruction_errors(basis, stack))
    title = "What the model leaves of each frame (root mean square)"
    grid[-1, 1].set_xlabel(_draw_course(grid[-1, 1], stack, errors, title))


def one_plane(samples: NDArray[Any], basis: Basis) -> NDArray[Any]:
    """Images as they are. Of each of MPCA's volumes or clips, the middle plane."""
    if not basis.is_multilinear:
        return samples
    planes = samples.reshape(len(samples), -1, *image_shape_of(samples.shape[1:]))
    planes = planes[:, planes.shape[1] // 2]
    return planes if planes.shape[3:] in ((), (3,)) else planes[..., planes.shape[3] // 2]


def _columns(features: NDArray[np.intp], block: Array) -> NDArray[Any]:
    return to_host(block).reshape(block.shape[0], -1)[:, features]


def _draw_map(axes: Axes, weights: Floats) -> None:
    """Channels go side by side, on one scale."""
    step = -(-max(weights.shape[:2]) // LONGEST_SIDE)
    peak = np.abs(weights).max() or 1
    if step > 1:  # by the strongest of each block, as thinning could miss a small cell
        for axis in (0, 1):
            starts = range(0, weights.shape[axis], step)
            high, low = (x.reduceat(weights, starts, axis) for x in (np.maximum, np.minimum))
            weights = np.where(high > -low, high, low)
    picture = np.hstack([*np.moveaxis(np.atleast_3d(weights), 2, 0)])
    axes.imshow(picture, cmap="RdBu_r", vmin=-peak, vmax=peak)
    for edge in range(weights.shape[1], picture.shape[1], weights.shape[1]):
        axes.axvline(edge - 0.5, color="k", linewidth=0.8)
    axes.set(xticks=[], yticks=[])


def _draw_course(axes: Axes, stack: Stack, values: Floats, title: str) -> str:
    """A line for each depth or position of a hyperstack. Gives what the x axis counts."""
    grid, name, step = stack.metadata.axes, "Frame", 1.0
    lines = values[:, None]
    for place, axis in enumerate(grid):
        if axis.name == "t" and axis.size > 1:
            by_time = np.moveaxis(values.reshape([each.size for each in grid]), place, 0)
            lines, step = by_time.reshape(axis.size, -1), axis.step or 1.0
            name = "Time (s)" if axis.step else name
    colour = "#0072b2" if not 1 < lines.shape[1] <= MOST_LINES else None
    axes.plot(step * np.arange(len(lines)), lines, linewidth=0.8, color=colour)
    if lines.shape[1] > 1:
        title += f"; a line for each of {lines.shape[1]} planes"
    axes.set_title(title, fontsize=9, loc="left", pad=2)
    axes.margins(x=0.005)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return name
