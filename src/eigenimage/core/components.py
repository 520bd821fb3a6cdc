"""A model's components as a stack of maps, and which of them matter most."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, to_host
from .basis import Basis
from .blocks import derive
from .conversion import as_rows
from .metadata import Axis, Metadata
from .sizes import MOST_CHANNELS
from .stack import Stack
from .variance import squared_coefficients
from .volumes import as_planes


def variances_of(basis: Basis, stack: Stack | None = None) -> Floats | None:
    """Of each feature: over the images fitted or, if the model does not know, over these."""
    if basis.variances is not None or basis.is_discriminant or stack is None:
        return None if basis.variances is None else basis.variances.ravel()
    return squared_coefficients(basis, basis.completed(stack)).ravel() / max(1, len(stack) - 1)


def leading_features(basis: Basis, variances: Floats | None, count: int) -> NDArray[np.intp]:
    """Those of most variance or, where that is not known, of the highest product of eigenvalues."""
    if variances is None:
        variances = np.ones(basis.coefficient_shape)
        last = basis.second or basis
        for axis, mode in enumerate(last.modes):
            np.moveaxis(variances, axis, -1)[...] *= 1 if mode is None else mode.values
    return np.argsort(-variances.ravel(), kind="stable")[:count]


def feature_name(basis: Basis, feature: int) -> str:
    """As in the CSV of `transform`."""
    return "c" + "_".join(map(str, np.unravel_index(feature, basis.coefficient_shape)))


def image_shape_of(sample_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The last axes of a sample, which make one picture: two, and a short one for channels."""
    return sample_shape[-3:] if sample_shape[-1] <= MOST_CHANNELS else sample_shape[-2:]


def map_stack(basis: Basis, features: NDArray[np.intp]) -> Stack:
    """Their maps, made as they are read. Those of volumes form a hyperstack."""
    image_shape = image_shape_of(basis.mean.shape)
    depth = basis.mean.size // math.prod(image_shape)
    shape = (depth, *image_shape) if depth > 1 else image_shape
    maps = derive(as_rows(features[:, None, None]), partial(_maps, basis, shape), shape, np.float32)
    if depth == 1:
        return maps
    return as_planes(maps, Metadata(axes=(Axis("t", len(features)), Axis("z", depth))))


def _maps(basis: Basis, shape: tuple[int, ...], features: Array) -> Array:
    return basis.maps(to_host(features).ravel().tolist()).reshape(-1, *shape).astype(np.float32)
