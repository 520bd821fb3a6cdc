"""A band, the same rows of a run of images, as bytes and back."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .entropy import LARGEST, decode_planes, encode_planes
from .quantiser import quantise
from .streams import Cursor, pack_numbers
from .transform import FINENESS, Array, Shape, Transform, from_planes, peak, to_planes

VERBATIM, TRANSFORMED, CORRECTED = b"\0", b"\1", b"\2"
THREADS = 3
"""Bands that are worked on at once. Each takes up to 80 MB."""


@dataclass(frozen=True)
class Scheme:
    """What the bands of one file share."""

    dtype: np.dtype[Any]
    low: float
    high: float
    offset: float
    transform: Transform
    step: float
    """The quantiser's step for the images. At 0, pixels are stored verbatim."""
    mean_step: float = 0
    """The step for the mean image, or 0 if there is none."""
    correction_step: float = 0
    """The step in which single pixels are then corrected, or 0 if they are not."""
    whole: bool = False
    """Whether floats are rounded to whole numbers, as integers always are."""


def flat_background(scheme: Scheme) -> Array:
    return np.full((1, 1, 1, 1), scheme.offset + 0.0)  # Adding 0 turns −0 into 0.


def approximate_mean(mean: Array, scheme: Scheme) -> tuple[Array, Array]:
    """The quantised planes of a mean image, and the background that they decode to."""
    transform = scheme.transform.for_one_image()
    planes = _quantised(mean, flat_background(scheme), transform, scheme.mean_step)
    background = _restored(planes, mean.shape, flat_background(scheme), transform, scheme.mean_step)
    return planes, background


def decode_mean(cursor: Cursor, shape: Shape, scheme: Scheme) -> Array:
    if not scheme.mean_step:
        return flat_background(scheme)
    transform = scheme.transform.for_one_image()
    planes = decode_planes(cursor, transform.tile, transform.grid(shape))
    return _restored(planes, shape, flat_background(scheme), transform, scheme.mean_step)


def approximate(pixels: Array, background: Array, scheme: Scheme) -> tuple[Array, Array]:
    """The quantised planes of a band, and the pixels that they decode to."""
    planes = _quantised(pixels, background, scheme.transform, scheme.step)
    values = _restored(planes, pixels.shape, background, scheme.transform, scheme.step)
    return planes, _as_pixels(values, scheme)


def encode_band(
    pixels: Array, background: Array, scheme: Scheme, max_error: float = math.inf
) -> tuple[bytes, Array]:
    """The bytes of a band, and the pixels that they decode to, none off by over `max_error`."""
    if not scheme.step:
        return _verbatim(pixels), pixels
    planes, decoded = approximate(pixels, background, scheme)
    if not scheme.correction_step:
        return TRANSFORMED + encode_planes(planes), decoded
    corrections = difference(pixels, decoded)
    corrections /= scheme.correction_step
    np.rint(corrections, out=corrections)
    decoded = _corrected(decoded, corrections, scheme)
    if peak(corrections) >= LARGEST // 2 or peak(difference(pixels, decoded)) > max_error:
        return _verbatim(pixels), pixels
    corrections = to_planes(corrections.astype(np.int32), scheme.transform.tile, "constant")
    return CORRECTED + encode_planes(planes) + encode_planes(corrections), decoded


def decode_band(cursor: Cursor, shape: Shape, background: Array, scheme: Scheme) -> Array:
    form, transform = cursor.take(1), scheme.transform
    if form == VERBATIM:
        return _read_verbatim(cursor, shape, scheme.dtype)
    if form not in (TRANSFORMED, CORRECTED):
        raise ValueError("a band is of no known form")
    planes = decode_planes(cursor, transform.tile, transform.grid(shape))
    pixels = _as_pixels(_restored(planes, shape, background, transform, scheme.step), scheme)
    if form == TRANSFORMED:
        return pixels
    corrections = decode_planes(cursor, transform.tile, transform.grid(shape))
    return _corrected(pixels, from_planes(corrections, shape), scheme)


def difference(pixels: Array, other: Array) -> Array:
    """In float32 for small integers, which it holds with bits to spare, and else in float64."""
    small = pixels.dtype.kind != "f" and pixels.itemsize <= 2
    differences: Array = np.subtract(pixels, other, dtype=np.float32 if small else np.float64)
    return differences


def _quantised(pixels: Array, background: Array, transform: Transform, step: float) -> Array:
    # Centred and scaled before it is narrowed, so that no offset or range is too much for float32.
    values = difference(pixels, background)
    values *= 1 / step
    return quantise(transform.analyse(values.astype(np.float32, copy=False)))


def _restored(
    planes: Array, shape: Shape, background: Array, transform: Transform, step: float
) -> Array:
    values: Array = np.multiply(transform.synthesise(planes, shape), step / FINENESS, dtype=float)
    values += background
    return values


def _as_pixels(values: Array, scheme: Scheme) -> Array:
    values.clip(scheme.low, scheme.high, out=values)
    if scheme.whole or scheme.dtype.kind != "f":
        np.rint(values, out=values)
    return values.astype(scheme.dtype)


def _corrected(pixels: Array, corrections: Array, scheme: Scheme) -> Array:
    return _as_pixels(corrections * scheme.correction_step + pixels, scheme)


def _verbatim(pixels: Array) -> bytes:
    """Differences between the bit patterns of neighbours in a row, which wrap."""
    bits = (pixels.astype(np.uint8) if pixels.dtype == bool else pixels).view(f"u{pixels.itemsize}")
    bits = np.moveaxis(bits, 3, 0).ravel()
    return VERBATIM + pack_numbers(np.diff(bits, prepend=bits.dtype.type(0)))


def _read_verbatim(cursor: Cursor, shape: Shape, dtype: np.dtype[Any]) -> Array:
    differences = cursor.numbers(math.prod(shape), below=256**dtype.itemsize)
    bits = differences.cumsum(dtype=f"u{dtype.itemsize}").reshape(shape[3], *shape[:3])
    pixels = np.moveaxis(bits != 0 if dtype.kind == "b" else bits.view(dtype), 0, 3)
    if not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinity")
    return pixels
