"""A band, the same rows of a run of images, as bytes and back."""

import struct
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.gaps import Gaps
from . import lossless
from .corrections import Correction
from .corrector import Corrector
from .header import LARGEST_NUMBER
from .restoration import fit_filters, pack_filters, read_filters, restored, with_margins
from .scheme import Constraints, Scheme
from .streams import Cursor
from .subbands import decode_subbands, encode_subbands
from .transform import FINENESS, Numbers, Shape

TRANSFORMED = 0
"""The form of a lossy band. The others are in `lossless.py`."""


class CodedBand(NamedTuple):
    data: bytes
    decoded: Numbers
    correction_bytes: int


def encode_mean(mean: Numbers, scheme: Scheme) -> tuple[bytes, Numbers]:
    """The bytes of a band of the mean image, and the background that they decode to."""
    transform = scheme.transform.for_one_image()
    steps = in_steps(scheme.to_values(mean), scheme.flat_background, scheme.mean_step)
    data, subbands = encode_subbands(transform.analyse(steps))
    return data, background_of(subbands, mean.shape, scheme)


def background_of(subbands: Numbers, shape: Shape, scheme: Scheme) -> Numbers:
    values = scheme.transform.for_one_image().synthesise(subbands, shape)
    return np.asarray(values.astype(float) * (scheme.mean_step / FINENESS) + scheme.flat_background)


def are_short_integers(values: Numbers) -> bool:
    """Float32 holds those with bits to spare."""
    return values.dtype.kind != "f" and values.itemsize <= 2


def in_steps(values: Numbers, background: Numbers, step: float) -> Numbers:
    # Centred and scaled before it is narrowed, so that no offset or range is too much for float32.
    floats = np.float32 if are_short_integers(values) else np.float64
    steps: Numbers = np.subtract(values, background, dtype=floats)
    steps *= 1 / step
    return steps.astype(np.float32, copy=False)


def approximate(pixels: Numbers, background: Numbers, scheme: Scheme) -> tuple[bytes, Numbers]:
    """A band's coefficients and filters, and the float64 pixels that they decode to."""
    steps = in_steps(scheme.to_values(pixels), background, scheme.step)
    if scheme.undershoot:
        steps -= np.float32(scheme.undershoot) * (pixels == scheme.low)
    data, subbands = encode_subbands(scheme.transform.analyse(steps))
    padded = with_margins(scheme.transform.synthesise(subbands, pixels.shape), background, scheme)
    filters = fit_filters(padded, steps)
    return data + pack_filters(filters), restored(padded, filters, background, scheme)


def encode_band(
    pixels: Numbers,
    gaps: Gaps | None,
    background: Numbers,
    scheme: Scheme,
    constraints: Constraints,
) -> CodedBand:
    """Its gaps hold stand-ins."""
    if not scheme.step:
        return CodedBand(lossless.encode(pixels, background, scheme, constraints.forms), pixels, 0)
    data, decoded = approximate(pixels, background, scheme)
    corrector = Corrector(pixels, decoded, gaps, scheme, constraints)
    if not corrector.correct():
        exact = lossless.encode(pixels, scheme.flat_background, scheme, lossless.FORMS)
        return CodedBand(exact, pixels, len(exact) - len(data))
    parts = (
        struct.pack("<Bd", TRANSFORMED, scheme.step),
        data,
        struct.pack("<dB", corrector.dim_limit, len(corrector.corrections)),
    )
    corrections = b"".join(each.pack() for each in corrector.corrections)
    return CodedBand(b"".join([*parts, corrections]), decoded, len(corrections))


def decode_band(
    cursor: Cursor, shape: Shape, gaps: Gaps | None, background: Numbers, scheme: Scheme
) -> Numbers:
    (form,), transform = cursor.take(1), scheme.transform
    if form != TRANSFORMED:
        return lossless.decode(form, cursor, shape, background, scheme)
    scheme = replace(scheme, step=struct.unpack("<d", cursor.take(8))[0])
    if not 0 < scheme.step <= LARGEST_NUMBER:
        raise ValueError("a band's step is impossible")
    subbands = decode_subbands(cursor, transform.tile, transform.grid(shape))
    padded = with_margins(transform.synthesise(subbands, shape), background, scheme)
    pixels = restored(padded, read_filters(cursor, shape[3]), background, scheme)
    limit, count = struct.unpack("<dB", cursor.take(9))
    if count:
        dim = pixels < limit
        for _ in range(count):
            Correction.read(cursor, shape).apply(pixels, dim, gaps, scheme)
    return pixels
