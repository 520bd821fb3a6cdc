"""One pass of the encoder over a stack, with a settled scheme."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.gaps import Gaps
from ..core.threads import map_threads
from . import header
from .bands import are_short_integers, encode_band, encode_mean
from .gaps import pack_gaps
from .header import Layout
from .outliers import either
from .scheme import THREADS, Constraints, Scheme
from .streams import pack_counted
from .survey import Survey
from .transform import Numbers, Shape, even_side, peak

BAND_VALUES = 2**20
"""What one thread codes at once. In float64, its few copies take some tens of megabytes."""
WAVE_STARTS = 0, 0.15, 0.45, 0.75, 0.9
"""The shares of the stack after which the step is chosen anew."""
type StepChooser = Callable[[Tally, slice], float]
"""From the tally so far, the step for some images."""


@dataclass
class Tally:
    """What some chunks took and lost. Sums are in units of the stack's range."""

    images: int = 0
    bytes: int = 0
    squared_error: float = 0
    largest_error: float = 0
    worst: tuple[float, int] = (0.0, 0)
    """The largest squared error of any image, and minus that image's number."""
    error: float = 0
    magnitude: float = 0
    """The sums of the errors, and of the pixels' sizes where any can err."""
    outliers: int = 0
    correction_bytes: int = 0

    def add(self, other: Tally) -> None:
        for name in vars(self).keys() - {"largest_error", "worst"}:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.largest_error = max(self.largest_error, other.largest_error)
        self.worst = max(self.worst, other.worst)


def errors(
    pixels: Numbers, decoded: Numbers, gaps: Gaps | None, unit: float
) -> tuple[Numbers, Tally]:
    """Each image's sum of (error / unit)², and the other measures of the loss."""
    if not unit:
        return np.zeros(len(pixels)), Tally()
    is_small = are_short_integers(pixels)
    truth = pixels.astype(np.float32 if is_small else float).reshape(len(pixels), -1)
    wrong = (
        (decoded if is_small else decoded.astype(pixels.dtype))
        .astype(truth.dtype)
        .reshape(truth.shape)
    )
    wrong -= truth
    if gaps is not None:
        wrong[gaps.reshape(truth.shape)] = truth[gaps.reshape(truth.shape)] = 0
    tally = Tally(largest_error=peak(wrong), magnitude=float(np.abs(truth, out=truth).sum()) / unit)
    wrong *= 1 / unit
    tally.error = float(wrong.sum())
    return np.square(wrong, out=wrong).sum(axis=1).astype(float), tally


def lay_out(shape: Shape, tile: Shape) -> Layout:
    """Chunks and bands of whole tiles, each band of about BAND_VALUES."""
    count, height, row = shape[0], shape[1], math.prod(shape[2:])
    chunk = _whole_tiles(count, tile[0], BAND_VALUES // (height * row))
    return Layout(tuple(shape), chunk, _whole_tiles(height, tile[1], BAND_VALUES // (chunk * row)))


def _whole_tiles(size: int, side: int, about: int) -> int:
    return side * even_side(math.ceil(size / side), max(1, round(1.1 * about / side)))


def _waves(chunks: list[slice], in_pairs: bool) -> list[list[slice]]:
    """Ever shorter runs of chunks, which keep two threads busy."""
    size = 1 + in_pairs
    cuts = {size * math.ceil(share * len(chunks) / size) for share in WAVE_STARTS}
    ends = sorted({min(cut, len(chunks)) for cut in cuts} | {len(chunks)})
    return [chunks[start:stop] for start, stop in pairwise(ends)]


class Pass:
    """Encodes chunks under one scheme, and keeps the tally of those it has done."""

    def __init__(self, survey: Survey, scheme: Scheme, constraints: Constraints) -> None:
        self.scheme, self.constraints = scheme, constraints
        self._unit = survey.span if scheme.step else 0
        self._stand_ins = survey.stand_ins if survey.apart else None
        self.layout = lay_out(survey.stack.shape, scheme.transform.tile)
        self.tally = Tally()
        self._means: tuple[bytes, ...] = ()
        self._backgrounds = (scheme.flat_background,) * len(self.layout.bands)
        if survey.mean is not None and scheme.mean_step:
            bands = [survey.mean[:, rows] for rows in self.layout.bands]
            means = map_threads(lambda mean: encode_mean(mean, scheme), bands, THREADS)
            self._means, self._backgrounds = zip(*means, strict=True)

    def model(self) -> bytes:
        """What all chunks need: the transform and the mean image."""
        return header.pack_transform(self.scheme.transform) + b"".join(self._means)

    def encode(self, survey: Survey, choose_step: StepChooser | None) -> Generator[bytes]:
        """Each chunk's bytes, counted in `tally`."""
        # Large chunks go one at a time, and their bands get the threads.
        threads = THREADS if len(self.layout.bands) < THREADS else 1
        source = survey.apart or survey.stack.source
        for chunks in (
            _waves(self.layout.chunks, threads > 1) if choose_step else [self.layout.chunks]
        ):
            images = slice(chunks[0].start, chunks[-1].stop)
            task = partial(
                self._chunk, choose_step(self.tally, images) if choose_step else self.scheme.step
            )
            with survey.stack.executor.map(task, source, chunks, threads) as results:
                for data, tally in results:
                    self.tally.add(tally)
                    yield data

    def _chunk(self, step: float, source: Any, span: slice) -> tuple[bytes, Tally]:
        scheme = replace(self.scheme, step=step)
        block, *apart = (
            source.read_parts(span) if self._stand_ins else (source.read(span), None, None)
        )
        gaps, exact = either(*apart), b""
        if self._stand_ins and gaps is not None:
            exact = b"".join(pack_counted(pack_gaps(block, each)) for each in apart)
            block = self._stand_ins(block, gaps)
            gaps = gaps.reshape(-1, *self.layout.image)
        images = block.reshape(-1, *self.layout.image)

        def band(place: tuple[slice, Numbers]) -> tuple[bytes, Numbers, Tally]:
            rows, background = place
            pixels = images[:, rows]
            own = None if gaps is None else gaps[:, rows]
            coded = encode_band(pixels, own, background, scheme, self.constraints)
            squares, tally = errors(pixels, coded.decoded, own, self._unit)
            tally.correction_bytes = coded.correction_bytes
            return pack_counted(coded.data), squares, tally

        places = zip(self.layout.bands, self._backgrounds, strict=True)
        parts, squares, tallies = zip(*map_threads(band, places, THREADS), strict=True)
        data, each = b"".join(parts) + exact, np.sum(squares, axis=0)
        worst = float(each.max()), -(span.start + int(each.argmax()))
        outliers = 0 if apart[1] is None else int(apart[1].sum())
        tally = Tally(len(images), len(data), float(each.sum()), worst=worst, outliers=outliers)
        for other in tallies:
            tally.add(other)
        return data, tally
