"""One pass of the encoder over a stack, with a settled scheme."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.threads import map_threads
from . import header
from .bands import (
    THREADS,
    Scheme,
    approximate,
    approximate_mean,
    difference,
    encode_band,
    flat_background,
)
from .entropy import encode_planes
from .gaps import pack_gaps
from .header import Layout
from .streams import pack_counted
from .survey import Survey
from .transform import Array, Shape, even_side, peak

BAND_VALUES = 2**20


@dataclass
class Tally:
    """What some chunks took and lost. Errors are squared in units of the stack's range."""

    images: int = 0
    bytes: int = 0
    squared_error: float = 0
    largest_error: float = 0
    worst: tuple[float, int] = (0.0, 0)
    """The largest squared error of any image, and minus that image's number."""

    def add(self, other: "Tally") -> None:
        self.images += other.images
        self.bytes += other.bytes
        self.squared_error += other.squared_error
        self.largest_error = max(self.largest_error, other.largest_error)
        self.worst = max(self.worst, other.worst)


def errors(pixels: Array, decoded: Array, unit: float) -> tuple[Array, float]:
    """Each image's sum of (error / unit)², and the largest error."""
    if decoded is pixels or not unit:
        return np.zeros(len(pixels)), 0
    differences = difference(pixels, decoded).reshape(len(pixels), -1)
    largest = peak(differences)
    differences *= 1 / unit
    return np.square(differences, out=differences).sum(axis=1).astype(float), largest


def lay_out(shape: Shape, tile: Shape) -> Layout:
    """Chunks and bands of whole tiles, each band of about BAND_VALUES."""
    count, height, row = shape[0], shape[1], math.prod(shape[2:])
    chunk = _whole_tiles(count, tile[0], BAND_VALUES // (height * row))
    return Layout(tuple(shape), chunk, _whole_tiles(height, tile[1], BAND_VALUES // (chunk * row)))


def _whole_tiles(size: int, side: int, about: int) -> int:
    return side * even_side(math.ceil(size / side), max(1, round(1.1 * about / side)))


class Pass:
    """Encodes chunks under one scheme, and keeps the tally of those it has done."""

    def __init__(self, found: Survey, scheme: Scheme, max_error: float = math.inf) -> None:
        self.scheme, self.max_error, self._unit = scheme, max_error, found.span
        self._stand_ins = found.stand_ins if found.gapped else None
        self.layout = lay_out(found.stack.shape, scheme.transform.tile)
        self.tally = Tally()
        self._mean_planes: tuple[Array, ...] = ()
        self._backgrounds = (flat_background(scheme),) * len(self.layout.bands)
        if found.mean is not None and scheme.mean_step:
            means = [approximate_mean(found.mean[:, rows], scheme) for rows in self.layout.bands]
            self._mean_planes, self._backgrounds = zip(*means, strict=True)

    def model(self) -> bytes:
        """What all chunks need: the transform and the mean image."""
        mean = b"".join(map(encode_planes, self._mean_planes))
        return header.pack_transform(self.scheme.transform) + mean

    @contextmanager
    def encode(
        self, found: Survey, chunks: list[slice], *, dry: bool = False
    ) -> Iterator[Iterator[bytes]]:
        """Each chunk's bytes, counted in `tally`. A dry pass only finds the errors."""

        def counted(result: tuple[bytes, Tally]) -> bytes:
            self.tally.add(result[1])
            return result[0]

        # Large chunks go one at a time, and their bands get the threads.
        threads = THREADS if len(self.layout.bands) < THREADS else 1
        source = found.gapped or found.stack.source
        with found.stack.executor.map(
            partial(self._chunk, dry), source, chunks, threads
        ) as results:
            yield map(counted, results)

    def _chunk(self, dry: bool, source: Any, span: slice) -> tuple[bytes, Tally]:
        block, gaps = source.read_with_gaps(span) if self._stand_ins else (source.read(span), None)
        exact = pack_counted(pack_gaps(block, gaps)) if self._stand_ins else b""
        if self._stand_ins and gaps is not None:
            block, gaps = self._stand_ins(block, gaps), gaps.reshape(-1, *self.layout.image)
        images = block.reshape(-1, *self.layout.image)

        def band(place: tuple[slice, Array]) -> tuple[bytes, Array, float]:
            pixels, background = images[:, place[0]], place[1]
            if dry:
                data, decoded = b"", approximate(pixels, background, self.scheme)[1]
            else:
                data, decoded = encode_band(pixels, background, self.scheme, self.max_error)
            if gaps is not None:
                decoded = np.where(gaps[:, place[0]], pixels, decoded)
            return pack_counted(data), *errors(pixels, decoded, self._unit)

        places = zip(self.layout.bands, self._backgrounds, strict=True)
        parts, squares, largest = zip(*map_threads(band, places, THREADS), strict=True)
        data, each = b"".join(parts) + exact, np.sum(squares, axis=0)
        worst = float(each.max()), -(span.start + int(each.argmax()))
        return data, Tally(len(images), len(data), float(each.sum()), max(largest), worst)
