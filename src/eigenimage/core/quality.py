"""How close an approximation is."""

import math
from typing import Any

import numpy as np

from .arrays import Array, beside, in_float64, is_dask, namespace, numpy_dtype
from .blocks import block_size, pieces
from .stack import Stack, as_indexable, read_finite, spans
from .threads import map_threads


def psnr(images: Any, approximation: Any, data_range: float | None = None) -> float:
    """Peak signal-to-noise ratio in dB, 10 log10(data_range² / MSE), with one MSE over all images.

    `data_range` defaults to 255 for 8-bit images, and otherwise to their own maximum − minimum.
    Equal inputs give infinity.
    """
    images, approximation = as_indexable(images), as_indexable(approximation)
    if tuple(images.shape) != tuple(approximation.shape) or not math.prod(images.shape):
        raise ValueError(
            "PSNR needs two arrays of one shape that are not empty, got "
            f"{tuple(images.shape)} and {tuple(approximation.shape)}."
        )
    meter = Meter(images, data_range)
    if is_dask(images) or is_dask(approximation):
        from .cluster import error_and_extremes

        meter.record(*error_and_extremes(images, approximation))
        return meter.psnr

    def measure(span: slice) -> None:
        meter.add(read_finite(images, span), read_finite(approximation, span))

    map_threads(measure, spans(images.shape[0], block_size(images)))
    return meter.psnr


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


class Meter:
    """The PSNR of a stack, gathered from blocks that come in any order, from any thread."""

    def __init__(self, images: Stack, data_range: float | None = None) -> None:
        if data_range is not None and not 0 < data_range < math.inf:
            raise ValueError(f"data_range must be a positive number, got {data_range}.")
        self._given_range = data_range or fixed_range(numpy_dtype(images))
        self._pixels = math.prod(images.shape)
        self._errors: list[float] = []
        self._extremes: list[float] = []

    def add(self, block: Array, approximation: Array) -> None:
        for span in pieces(block):
            difference = in_float64(block[span, ...], copy=True)
            xp = namespace(difference)
            extremes = () if self._given_range else (xp.min(difference), xp.max(difference))
            difference -= beside(approximation[span, ...], difference)
            self.record(squared_norm(difference), *extremes)

    def record(self, squared_error: Array, *extremes: Array) -> None:
        self._errors.append(float(squared_error))
        self._extremes += map(float, extremes)

    @property
    def data_range(self) -> float:
        return self._given_range or max(self._extremes) - min(self._extremes)

    @property
    def psnr(self) -> float:
        error = math.fsum(self._errors) / self._pixels
        if not math.isfinite(error):
            raise ValueError("The images or their approximation hold NaN or infinity.")
        if error and not self.data_range:
            raise ValueError("The images are constant, so they have no range. Pass data_range.")
        return decibels(error, self.data_range)
