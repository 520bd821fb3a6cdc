"""Predict the size and error of some chunks from those of others, by their coefficients' sizes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.sources import Source
from .bands import in_steps
from .passes import Tally, lay_out
from .scheme import THREADS, Scheme
from .transform import Numbers
from .tuning import Tuner

MANTISSA_DROPPED = 20
"""Bits of a float32, which leaves eight sizes to an octave."""
SIZES = (np.arange(2**11 - 8, dtype="i4") * 2 + 1 << MANTISSA_DROPPED - 1).view("f4").astype(float)
KNOTS, SQUARED_ERRORS, BITS = (
    (0, 0.25, 0.5, 0.65, 1, 2),
    (0, 0.06, 0.24, 0.3, 0.07, 0.09),
    (0, 0, 0, 2, 5, 6.5),
)
"""About what a coefficient of so many steps loses, and takes."""
FEWEST_CHUNKS, LARGEST_STRIDE = 32, 7
"""Of a long stack, at least so many chunks are looked at, and at least one in so many."""
LOOKED_AT, ALL_LOOKED_AT = 2**18, 2**22
"""The fewest values of a band, and of the stack. They tell its error to about 0.02 dB."""


class RateModel:
    def __init__(self, tuner: Tuner, scheme: Scheme) -> None:
        survey, self._unit = tuner.survey, scheme.step
        self._sample = _sizes(tuner.sample.pixels, tuner.background(scheme)[1], scheme)
        chunks = lay_out(survey.stack.shape, scheme.transform.tile).chunks
        some = chunks[:: min(LARGEST_STRIDE, len(chunks) // FEWEST_CHUNKS) | 1]
        mean = (
            survey.mean if survey.mean is not None and scheme.mean_step else scheme.flat_background
        )
        task = partial(_of_chunk, mean, scheme)
        with survey.stack.executor.map(task, survey.stack.source, some, THREADS) as sizes:
            self._chunks = np.array(list(sizes))
        self._starts = np.array([chunk.start for chunk in some])
        self._count = len(survey.stack)

    def from_sample(self, estimate: Tally, step: float) -> Tally:
        """The whole stack's tally at this step, from the sample's."""
        error, size = self.rates(slice(0, self._count), step) / self._rates(self._sample, step)
        return replace(
            estimate,
            squared_error=estimate.squared_error * error,
            bytes=round(estimate.bytes * size),
        )

    def rates(self, images: slice, step: float) -> Numbers:
        """For these images, what the squared error and the bytes are proportional to."""
        first = self._starts.searchsorted(images.start, "right") - 1
        chunks = self._chunks[first : self._starts.searchsorted(images.stop)]
        share: float = (images.stop - images.start) / self._count
        return self._rates(chunks.sum(axis=0), step) * share

    def _rates(self, counts: Numbers, step: float) -> Numbers:
        sizes = SIZES * (self._unit / step)
        measures = [
            np.minimum(sizes**2, np.interp(sizes, KNOTS, SQUARED_ERRORS)),
            np.interp(sizes, KNOTS, BITS) + np.log2(np.maximum(sizes / KNOTS[-1], 1)),
        ]
        error, size = np.array(measures) @ counts / counts.sum() + 1e-9
        return np.array([error * (step / self._unit) ** 2, size])


def _of_chunk(background: Numbers, scheme: Scheme, source: Source, span: slice) -> Numbers:
    images = np.asarray(source.read(span))
    images = images.reshape(*images.shape[:3], -1)
    background = np.broadcast_to(background, images[:1].shape)
    layout = lay_out(source.shape, scheme.transform.tile)
    depth = scheme.transform.tile[0]
    stride = max(
        1,
        min(images[:, layout.bands[0]].size // LOOKED_AT, math.prod(source.shape) // ALL_LOOKED_AT),
    )
    some = images[np.arange(len(images)) // depth % stride == 0]
    counts = sum(_sizes(some[:, rows], background[:, rows], scheme) for rows in layout.bands)
    return np.asarray(counts * (len(images) / len(some)))


def _sizes(pixels: Numbers, background: Numbers, scheme: Scheme) -> Numbers:
    """How many coefficients there are of each of SIZES."""
    subbands = scheme.transform.analyse(in_steps(pixels, background, scheme.step))
    some = subbands.ravel()[:: subbands.size // LOOKED_AT | 1].view(np.int32)
    return np.bincount(some >> MANTISSA_DROPPED & 2**11 - 1, minlength=2**11)[: len(SIZES)]
