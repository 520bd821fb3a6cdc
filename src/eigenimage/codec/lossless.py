"""A band without loss: predicted by our own model, or by a library where that does better."""

import struct
from collections.abc import Collection

import imagecodecs
import numpy as np
from pcodec import ChunkConfig, standalone

from .loops.pixels import LARGEST, MEAN_FINENESS
from .loops.ranks import look_up, mark_used
from .predictive import decode_array, encode_array
from .scheme import Scheme
from .streams import Cursor, pack_count, pack_counted
from .transform import Numbers, Shape

PREDICTED, RANKED, PCO, ZSTD, SHUFFLED_ZSTD = FORMS = 1, 2, 3, 4, 5
"""RANKED is PREDICTED on each value's rank among those that occur, for counts times a gain."""
ZSTD_LEVEL = 12
"""Blosc's default comes to 9."""
LEAST_REPEATS, MOST_COMPARED = 0.1, 1024
"""Images repeat if this share of the first so many has been seen before."""
MOST_RANKS = 2**16
"""So that a rank fits in 16 bits."""


def encode(pixels: Numbers, background: Numbers, scheme: Scheme, forms: Collection[int]) -> bytes:
    """In the shortest of these forms."""
    forms = sorted({*forms, ZSTD}) if _has_repeats(pixels) else forms
    codings = [data for form in forms if (data := encode_as(form, pixels, background, scheme))]
    return min(codings, key=len) if codings else encode_as(PCO, pixels, background, scheme)


def _has_repeats(pixels: Numbers) -> bool:
    """Whether images come back later, which no sample shows. It goes by their middle rows."""
    rows = pixels[:MOST_COMPARED, pixels.shape[1] // 2]
    rows = rows[1:][(rows[1:] != rows[:-1]).any(axis=(1, 2))]
    return len({row.tobytes() for row in rows}) < (1 - LEAST_REPEATS) * len(rows)


def encode_as(
    form: int, pixels: Numbers, background: Numbers, scheme: Scheme, level: int = ZSTD_LEVEL
) -> bytes:
    """Nothing, if this form cannot hold them."""
    pixels = np.ascontiguousarray(pixels, scheme.dtype)
    if form in (PREDICTED, RANKED):
        data = (_predicted if form == PREDICTED else _ranked)(pixels, background, scheme)
    elif form == PCO:
        data = _pack_pco(pixels)
    else:
        each = pixels.view(np.uint8).reshape(-1, pixels.itemsize)
        each = each.T if form == SHUFFLED_ZSTD else each
        data = pack_counted(bytes(imagecodecs.zstd_encode(each.tobytes(), level=level)))
    return data and bytes([form]) + data


def decode(form: int, cursor: Cursor, shape: Shape, background: Numbers, scheme: Scheme) -> Numbers:
    if form == PREDICTED:
        (least,) = struct.unpack("<q", cursor.take(8))
        numbers = decode_array(cursor, shape, _guide(background, least))
        if not scheme.low <= least <= least + int(numbers.max()) <= scheme.high:
            raise ValueError("its pixels are out of range")
        return np.asarray(np.add(numbers, least, dtype="i4" if abs(least) < LARGEST else "i8"))
    if form == RANKED:
        if not 0 < (count := cursor.count()) <= MOST_RANKS:
            raise ValueError("its count of values is impossible")
        values = _read_pco(cursor, (count,), scheme)
        ranks = decode_array(cursor, shape, _rank_guide(background, values))
        if ranks.max() >= count:
            raise ValueError("its pixels are out of range")
        return np.asarray(values.take(ranks))
    if form == PCO:
        return _read_pco(cursor, shape, scheme)
    if form not in (ZSTD, SHUFFLED_ZSTD):
        raise ValueError("a band is of no known form")
    size = int(np.prod(shape)) * scheme.dtype.itemsize
    try:
        data = np.frombuffer(imagecodecs.zstd_decode(cursor.counted(), out=size), np.uint8)
    except (RuntimeError, ValueError) as error:
        raise ValueError("a band is not valid Zstandard") from error
    if form == SHUFFLED_ZSTD:
        data = data.reshape(scheme.dtype.itemsize, -1).T.ravel()
    return data.view(_stored(scheme.dtype)).reshape(shape)


def _predicted(pixels: Numbers, background: Numbers, scheme: Scheme) -> bytes:
    least, most = pixels.min().item(), pixels.max().item()
    if not (
        scheme.is_whole and scheme.low <= least <= most <= scheme.high and most - least < LARGEST
    ):
        return b""
    guide = _guide(background, int(least))
    return struct.pack("<q", int(least)) + encode_array(pixels, guide, int(least))


def _ranked(pixels: Numbers, background: Numbers, scheme: Scheme) -> bytes:
    bits = pixels.view(f"u{pixels.itemsize}").ravel()
    if pixels.itemsize <= 2:
        wide = np.require(bits, np.uint16, "W")
        is_used = np.zeros(256**pixels.itemsize, bool)
        mark_used(wide, is_used)
        patterns = np.flatnonzero(is_used).astype(bits.dtype)
    elif len(patterns := np.unique(bits)) > MOST_RANKS:
        return b""
    order = patterns.view(pixels.dtype).argsort(kind="stable")
    values = patterns[order].view(pixels.dtype)
    ranks = order.argsort().astype(np.uint16)
    if pixels.itemsize <= 2:
        table = np.zeros(int(patterns[-1]) + 1, np.uint16)
        table[patterns] = ranks
        look_up(wide, table, ranks := np.empty_like(wide))
    else:
        ranks = ranks.take(patterns.searchsorted(bits))
    guide = _rank_guide(background, values)
    return (
        pack_count(len(values))
        + _pack_pco(values)
        + encode_array(ranks.reshape(pixels.shape), guide)
    )


def _guide(background: Numbers, origin: float) -> Numbers | None:
    """The mean image in the units of the numbers that are coded."""
    if background.size == 1:
        return None
    return np.asarray(np.rint((background[0] - origin) * MEAN_FINENESS).clip(0, LARGEST))


def _rank_guide(background: Numbers, values: Numbers) -> Numbers | None:
    """The rank of each pixel of the mean image, interpolated between the values around it."""
    if background.size == 1 or len(values) < 2 or not np.isfinite(values).all():
        return None
    values = values.astype(float)
    below = (values.searchsorted(background) - 1).clip(0, len(values) - 2)
    gaps = values[below + 1] - values[below]
    parts = np.divide(background - values[below], gaps, out=np.zeros_like(gaps), where=gaps > 0)
    return _guide(below + parts.clip(0, 1), 0)


def _stored(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _pack_pco(values: Numbers) -> bytes:
    numbers = values.view(_stored(values.dtype)).ravel()
    return pack_counted(standalone.simple_compress(numbers, ChunkConfig(enable_8_bit=True)))


def _read_pco(cursor: Cursor, shape: Shape, scheme: Scheme) -> Numbers:
    values = np.empty(shape, _stored(scheme.dtype))
    try:
        progress = standalone.simple_decompress_into(cursor.counted(), values.ravel())
    except RuntimeError as error:
        raise ValueError("a band is not valid Pco") from error
    if not progress.finished or progress.n_processed != values.size:
        raise ValueError("a band holds the wrong numbers")
    return values
