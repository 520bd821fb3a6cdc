"""From a band's synthesis to its pixels, through a filter that is fitted to each channel."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .loops.coefficients import SQUARED_STEPS_A_BIT
from .loops.restoration import REACH, TERMS, WEIGHT_BITS, gather_terms, pad, restore
from .scheme import Scheme
from .streams import Cursor
from .transform import FINENESS, Numbers

SAMPLES = 6000
"""The pixels that a channel's filter is fitted to."""
LARGEST = 2**29
"""Of a value in 32nds of a step, so that differences fit in 32 bits."""
BITS_A_WEIGHT = 16
"""Its own 8, and as many again for what fitting it to a sample overrates."""
RIDGE = 100
"""Keeps that fit solvable on flat images."""


class Padded(NamedTuple):
    """In 32nds of a step above the offset."""

    values: Numbers
    """(channels, frames, rows, columns), with REACH more on every side."""
    background: Numbers
    """The same without margins, and with one frame if all share it."""


def with_margins(synthesis: Numbers, background: Numbers, scheme: Scheme) -> Padded:
    def in_units(values: Numbers) -> Numbers:
        with np.errstate(over="ignore"):
            return np.asarray((values - scheme.offset) / scheme.step * FINENESS).clip(
                -LARGEST, LARGEST
            )

    *shape, channels = synthesis.shape
    low, high = in_units(np.array([scheme.low, scheme.high]))
    limits = (int(np.floor(low)), int(np.ceil(high))) if not scheme.curve else (-LARGEST, LARGEST)
    base = _by_channel(np.rint(in_units(background)), synthesis).astype(np.int32, order="C")
    values = np.empty((channels, *np.add(shape, 2 * REACH)), np.int32)
    for channel in range(channels):
        pad(np.ascontiguousarray(synthesis[..., channel]), base[channel], *limits, values[channel])
    return Padded(values, base)


def restored(padded: Padded, filters: Numbers, background: Numbers, scheme: Scheme) -> Numbers:
    channels, frames, *_ = padded.values.shape
    values = np.empty((channels, frames - 2 * REACH, *padded.background.shape[2:]))
    exact = _by_channel(background, np.moveaxis(values, 0, 3)).copy()
    for each in zip(padded.values, filters, padded.background, exact, values, strict=True):
        restore(*each, scheme.step / FINENESS)
    return scheme.to_pixels(np.ascontiguousarray(np.moveaxis(values, 0, 3)))


def _by_channel(image: Numbers, like: Numbers) -> Numbers:
    return np.moveaxis(np.broadcast_to(image, (len(image), *like.shape[1:])), 3, 0)


def fit_filters(padded: Padded, steps: Numbers) -> Numbers:
    """For each channel, the weights that bring it nearest to these steps above the background."""
    *shape, channels = steps.shape
    count = steps.size // channels
    picks = np.arange(count) if count <= SAMPLES else _picks(count)
    at = np.unravel_index(picks, shape)
    strides = np.array(padded.values.strides[1:]) // padded.values.itemsize
    places = strides @ np.add(at, REACH)
    away = TERMS[:, :3] @ strides
    terms = np.empty((len(TERMS), len(places)), np.float32)
    filters = np.zeros((channels, len(TERMS)), np.int32)
    for channel, (values, base) in enumerate(zip(*padded, strict=True)):
        gather_terms(values.ravel(), places, away, terms)
        own = values.take(places) - base[at[0] % len(base), *at[1:]]
        errors = FINENESS * steps[*at, channel] - own.astype(np.float32)
        products = terms @ errors
        weights = np.linalg.solve(terms @ terms.T + RIDGE * np.eye(len(TERMS)), products)
        saved = weights @ products / FINENESS**2 * count / len(own)
        if saved > BITS_A_WEIGHT * len(TERMS) * SQUARED_STEPS_A_BIT:
            filters[channel] = np.rint(weights * 2**WEIGHT_BITS).clip(-128, 127)
    return filters


@lru_cache(16)
def _picks(count: int) -> Numbers:
    return np.sort(np.random.default_rng(0).integers(count, size=SAMPLES))


def pack_filters(filters: Numbers) -> bytes:
    return b"".join(b"\1" + own.astype("i1").tobytes() if own.any() else b"\0" for own in filters)


def read_filters(cursor: Cursor, channels: int) -> Numbers:
    parts = (
        cursor.take(len(TERMS)) if any(cursor.take(1)) else bytes(len(TERMS))
        for _ in range(channels)
    )
    return np.frombuffer(b"".join(parts), np.int8).reshape(channels, -1).astype(np.int32)
