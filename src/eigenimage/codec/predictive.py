"""Arrays of whole numbers, shaped (frames, rows, columns, channels), without loss."""

import numpy as np

from .loops import symbols
from .loops.pixels import (
    CHANNEL,
    GROUPS,
    LARGEST,
    MARGIN,
    NEAR,
    TAPS,
    Predictor,
    Workspace,
    code_pixels,
)
from .predictors import WEIGHTS, fit_predictor, inside
from .streams import Cursor, pack_signed
from .transform import Numbers, Shape

LARGEST_WEIGHTS = 2**15, 2**46
"""Of a pixel, and the constant."""


def encode_array(values: Numbers, mean: Numbers | None = None, least: int = 0) -> bytes:
    """Values less `least`, below LARGEST. The decoder needs the same `mean`, (rows, columns, c)."""
    coder = symbols.encoder(GROUPS, values.size)
    state = symbols.START
    parts = []
    last = _blank((0, 0, 0))[:0]
    for channel in range(values.shape[3]):
        volume = _blank(values.shape)
        wide = np.result_type(values, np.int32) if values.dtype != np.uint64 else np.int64
        np.subtract(values[..., channel], least, inside(volume), dtype=wide, casting="unsafe")
        images = volume, _mean_of(mean, channel, volume), last
        predictor = fit_predictor(*images)
        state = code_pixels(coder, state, *images, predictor, Workspace.of(volume))
        last = volume
        parts.append(_pack_predictor(predictor))
    return symbols.pack(coder, state) + b"".join(parts)


def decode_array(cursor: Cursor, shape: Shape, mean: Numbers | None = None) -> Numbers:
    (coder, state), values = symbols.decoder(GROUPS, cursor), []
    last = _blank((0, 0, 0))[:0]
    for channel in range(shape[3]):
        volume = _blank(shape)
        predictor = _read_predictor(cursor, channel)
        images = volume, _mean_of(mean, channel, volume), last
        state = code_pixels(coder, state, *images, predictor, Workspace.of(volume))
        last = volume
        values.append(inside(volume))
    symbols.finish(coder, state)
    return values[0][..., None] if len(values) == 1 else np.stack(values, axis=3)


def encode_signed(values: Numbers) -> bytes:
    """Values that span less than LARGEST."""
    least = int(values.min())
    return pack_signed(least) + encode_array(values, None, least)


def decode_signed(cursor: Cursor, shape: Shape) -> Numbers:
    if abs(least := cursor.signed()) >= LARGEST:
        raise ValueError("its numbers are too large")
    return decode_array(cursor, shape) + least


def _blank(shape: Shape) -> Numbers:
    return np.zeros((shape[0] + MARGIN, shape[1] + 2 * MARGIN, shape[2] + 2 * MARGIN), np.int32)


def _mean_of(mean: Numbers | None, channel: int, volume: Numbers) -> Numbers:
    if mean is None:
        return np.zeros(volume.shape[1:], np.int32)
    return np.pad(mean[..., channel].astype(np.int32), MARGIN, "edge")


def _pack_predictor(predictor: Predictor) -> bytes:
    weights, *flags = predictor
    bits = np.packbits(np.append(flags, weights != 0)).tobytes()
    return bits + b"".join(map(pack_signed, weights[weights != 0].tolist()))


def _read_predictor(cursor: Cursor, channel: int) -> Predictor:
    count = 3 + 3 * WEIGHTS
    bits = np.unpackbits(np.frombuffer(cursor.take(-(-count // 8)), np.uint8), count=count)
    weights = np.array([cursor.signed() if bit else 0 for bit in bits[3:]]).reshape(3, WEIGHTS)
    is_unknown = not channel and weights[:, NEAR:-1][:, TAPS[:, 0] == CHANNEL].any()
    sizes = np.abs(weights[:, :-1]).max(), np.abs(weights[:, -1]).max()
    if is_unknown or any(np.greater(sizes, LARGEST_WEIGHTS)):
        raise ValueError("its predictor is impossible")
    return Predictor(weights, *map(bool, bits[:3]))
