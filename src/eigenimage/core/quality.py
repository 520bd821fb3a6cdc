"""How close an approximation is."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array, cast_like, in_float64, is_device_array, namespace, numpy_dtype, to_host
from .blocks import blocks_of, paired
from .conversion import as_rows
from .gaps import Gaps
from .missing import find_gaps, with_nan
from .sizes import pieces
from .sources import Source
from .threads import MOST_THREADS


def psnr(images: Any, approximation: Any, data_range: float | None = None) -> float:
    """Give the peak signal-to-noise ratio, 10 log10(data_range² / MSE), with one MSE for all.

    Parameters
    ----------
    images : stack, or array of any shape
        The originals. Their missing pixels do not count.
    approximation : stack or array of the same shape
        What stands for them.
    data_range : float, optional
        By default 255 for 8-bit images, and otherwise their own maximum − minimum.

    Returns
    -------
    float
        In decibels. Equal inputs give infinity.

    References
    ----------
    This is the measure in the tables of the paper that `Eigenimage` cites.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import psnr
    >>> images = np.zeros((3, 4, 4), np.uint8)
    >>> round(psnr(images, images + 1), 2)
    48.13
    """
    images, approximation = as_rows(images), as_rows(approximation)
    if images.shape != approximation.shape or not math.prod(images.shape):
        raise ValueError(
            "PSNR needs two arrays of one shape that are not empty, got "
            f"{images.shape} and {approximation.shape}."
        )
    if data_range is not None and not 0 < data_range < math.inf:
        raise ValueError(f"data_range must be a positive number, got {data_range}.")
    pairs = paired(with_nan(images), approximation)
    task = partial(_error, images.metadata.names)
    error: Distortion = pairs.executor.sum(
        task, operator.add, pairs.source, blocks_of(pairs), MOST_THREADS
    )
    return error.psnr(data_range or fixed_range(images.dtype))


def _error(names: Sequence[str] | None, pairs: Source, span: slice) -> Distortion:
    images, approximation = (each.read(span) for each in pairs.inputs)
    with np.errstate(invalid="ignore"):
        error = Distortion.between(images, approximation)
    if math.isfinite(error.squared):
        return error
    gaps = np.isnan(to_host(images))
    find_gaps(approximation, span, names, gaps)  # which names any infinity
    return Distortion.between(to_host(images), to_host(approximation), gaps)


def fixed_range(dtype: np.dtype[Any]) -> float | None:
    """The peak of a PSNR, for the dtypes that do not take the images' own range."""
    return 255.0 if dtype in (np.uint8, np.int8) else None


def decibels(mean_squared_error: float, data_range: float) -> float:
    if mean_squared_error <= 0:
        return math.inf
    return 20 * math.log10(data_range) - 10 * math.log10(mean_squared_error)


def squared_norm(values: Array) -> Array:
    """Of float64 values."""
    xp = namespace(values)
    flat = xp.reshape(values, (-1,))
    return xp.asarray(flat @ flat)


@dataclass(frozen=True)
class Distortion:
    """How far some images are from their approximation. Those of blocks add up."""

    pixels: int = 0
    squared: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def between(cls, images: Array, approximation: Array, gaps: Gaps | None = None) -> Distortion:
        if gaps is not None:
            valid = to_host(images)[~gaps], to_host(approximation)[~gaps]
            return cls.between(*valid) if valid[0].size else cls()
        squared = 0.0
        for span in pieces(images):
            difference = in_float64(images[span, ...], copy=True)
            difference -= cast_like(approximation[span, ...], difference)
            squared += float(squared_norm(difference))
        if fixed_range(numpy_dtype(images)):
            return cls(math.prod(images.shape), squared)
        values = in_float64(images) if is_device_array(images) else images
        low, high = (float(end(values)) for end in (namespace(values).min, namespace(values).max))
        return cls(math.prod(images.shape), squared, low, high)

    def __add__(self, other: Distortion) -> Distortion:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Distortion(self.pixels + other.pixels, self.squared + other.squared, low, high)

    def psnr(self, data_range: float | None) -> float:
        """By default, over the images' own range."""
        data_range = data_range or self.high - self.low
        if not self.pixels:
            raise ValueError("Every pixel is missing: NaN, masked, or a fill value.")
        if not math.isfinite(self.squared):
            raise ValueError("The approximation holds NaN where the images do not, or overflows.")
        if self.squared and not data_range:
            raise ValueError("The images are constant, so they have no range. Pass data_range.")
        return decibels(self.squared / self.pixels, data_range)
