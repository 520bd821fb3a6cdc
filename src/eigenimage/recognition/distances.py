"""The three distances between coefficient arrays, in float64 on any device.

Inside a search they are ranked by a *cost* that grows with the distance: the squared Euclidean
distance, the same between unit vectors for the cosine, and Yang's distance itself.
"""

from typing import Any, Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, Floats, in_float64, namespace

type Distance = Literal["euclidean", "cosine", "yang"]


def check_distance(distance: str) -> None:
    if distance not in (known := get_args(Distance.__value__)):
        raise ValueError(f"distance must be one of {known}, not {distance!r}.")


def as_points[A: Array](coefficients: A, distance: Distance) -> A:
    """Coefficients (n, ...) as points (n, parts, length), whose parts are compared one by one."""
    xp = namespace(coefficients)
    count = coefficients.shape[0]
    if distance == "yang":
        return xp.reshape(coefficients, (count, -1, coefficients.shape[-1])).mT
    points = xp.reshape(coefficients, (count, 1, -1))
    return cast(A, _directions(points)) if distance == "cosine" else points


def costs(left: NDArray[Any], right: NDArray[Any], distance: Distance) -> Floats:
    """The cost of each pair (left[i], right[i]), from differences, so that nothing cancels."""
    difference = np.subtract(as_points(left, distance), as_points(right, distance), dtype=float)
    squares: Floats = np.vecdot(difference, difference)
    return np.sqrt(squares).sum(axis=1) if distance == "yang" else squares[:, 0]


def from_costs(cost: Floats, distance: Distance) -> Floats:
    if distance == "euclidean":
        return np.sqrt(cost)
    return cost / 2 if distance == "cosine" else cost


def _directions(points: Any) -> Any:
    """Unit vectors. Zero gets an axis of its own, at right angles to all the others."""
    xp = namespace(points)
    points = in_float64(points)
    lengths = xp.sqrt(xp.vecdot(points, points))[..., None]
    is_zero = in_float64(lengths == 0)
    return xp.concat([points / (lengths + is_zero), is_zero], axis=-1)
