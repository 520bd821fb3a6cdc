"""Missing pixels in a block of images: which they are, and a smooth guess at their values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, in_float64, is_device_array, namespace, numpy_dtype, to_host
from .pixels import Pixels

type Gaps = NDArray[np.bool_]
"""True where a pixel is missing."""

DETECTOR_GAP = 2.0**32
"""Counting detectors mark gaps and dead pixels with the two largest 32-bit integers."""
FLOAT_FILL = 1e30
"""Floats beyond this are netCDF's, GDAL's or the type's own marks for no data."""
MOST_FILL_VALUES = 4
"""An image with more different values out there is merely on a large scale."""


def may_have_gaps(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.itemsize > 2


def looks_complete(block: Array) -> bool:
    """Whether all values are plainly ordinary, by their extremes, found on the block's device."""
    if not may_have_gaps(numpy_dtype(block)):
        return True
    if is_device_array(block) and numpy_dtype(block).kind == "u":  # PyTorch has no such minimum
        block = in_float64(block)
    xp = namespace(block)
    return float(xp.min(block)) > -(2**31) + 1 and float(xp.max(block)) < 2**31 - 2


def gaps_in(block: Array) -> Gaps | None:
    """The NaNs and fill values, or None if there are none. Infinity is no fill value."""
    if looks_complete(block):
        return None
    images = to_host(block)
    if images.dtype.kind == "f":
        with np.errstate(over="ignore"):
            suspect = (np.abs(images) >= FLOAT_FILL) | (np.abs(images - DETECTOR_GAP) <= 2)
        suspect &= np.isfinite(images)
    else:
        limits = np.iinfo(images.dtype)
        suspect = (images >= limits.max - 1) | (images == 2**32 - 1) | (images == 2**32 - 2)
        suspect |= (images == limits.min) & (limits.min < 0)
    for index in np.flatnonzero(suspect.any(axis=tuple(range(1, suspect.ndim)))):
        sizes = np.abs(images[index : index + 1], dtype=float)
        marks = suspect[index : index + 1]
        # Pixels that merely saturate, or lie on a large scale, have others near them.
        is_apart = len(np.unique(sizes[marks])) <= MOST_FILL_VALUES
        marks &= is_apart & (sizes > 4 * sizes[~marks & np.isfinite(sizes)].max(initial=0))
    gaps = suspect | np.isnan(images)
    return gaps if gaps.any() else None


def inpainted(images: Pixels, gaps: Gaps) -> Pixels:
    """Floats, with each gap filled from ever coarser means of the pixels around it (push-pull)."""
    floats = np.result_type(images, np.float32)
    known = np.where(gaps, 0, images).astype(floats)
    return np.where(gaps, _pulled(known, (~gaps).astype(floats)), known)


def inpainted_about(mean: Floats, still: Gaps | bool, images: Pixels, gaps: Gaps) -> Pixels:
    """Inpaint only what differs from the mean image. The gaps that are `still` get just that."""
    changes = inpainted(np.where(gaps, 0, images) - mean, gaps)
    return np.where(gaps, mean + np.where(still, 0, changes), images)


def _pulled(sums: Pixels, counts: Pixels) -> Pixels:
    means = np.divide(sums, counts, out=np.zeros_like(sums), where=counts > 0)
    h, w = sums.shape[1:3]
    if counts.all() or h * w == 1:
        return means
    coarse = _pulled(*map(_halved, (sums, counts)))
    for axis, size in ((1, h), (2, w)):
        own = np.arange(size) // 2
        other = np.clip(own + np.arange(size) % 2 * 2 - 1, 0, coarse.shape[axis] - 1)
        coarse = 0.75 * coarse.take(own, axis) + 0.25 * coarse.take(other, axis)
    return np.where(counts > 0, means, coarse)


def _halved(images: Pixels) -> Pixels:
    for axis in (1, 2):
        images = np.add.reduceat(images, np.arange(0, images.shape[axis], 2), axis)
    return images
