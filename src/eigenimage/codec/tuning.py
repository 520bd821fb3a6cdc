"""Choose the tiles, and whether to store a mean image, by trying them on a sample."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import header
from .bands import Scheme, approximate, encode_band, encode_mean
from .learning import learn
from .passes import errors
from .survey import Survey, even_side, take_sample
from .transform import Transform

BITS_PER_SQUARED_STEP = 8.0
"""The exchange rate: a uniform quantiser's error, step² / 12, falls by 2 ln 2 of itself a bit."""
FINEST = 2**-20
"""The least step, as a share of the range: float32 and 30-bit coefficients go no further."""


class Design(NamedTuple):
    side: int = 8
    across_images: bool = False
    lapped: bool = True
    with_mean: bool = True


class Estimate(NamedTuple):
    """For the whole stack."""

    bytes: float
    squared_error: float


class Tuner:
    def __init__(self, found: Survey) -> None:
        self.found, self.sample = found, take_sample(found)
        self.design = Design(with_mean=found.mean is not None)
        self.finest = FINEST * found.span
        self.coarsest = 1024 * found.span * math.sqrt(found.stack.shape[0])
        self._transforms: dict[Design, Transform] = {}

    def scheme(self, step: float, correction_step: float = 0, design: Design | None = None) -> Scheme:
        found, design = self.found, design or self.design
        # The mean's error is repeated in every image that does not mend it.
        mean_step = max(self.finest, 2 * step / math.sqrt(found.stack.shape[0])) * design.with_mean
        low, high, transform = float(found.low), float(found.high), self._transform(design)
        return Scheme(found.dtype, low, high, found.offset, transform, step, mean_step, correction_step)

    def _transform(self, design: Design) -> Transform:
        if design not in self._transforms:
            pixels, means, run = self.sample
            centre = self.found.offset if means is None or not design.with_mean else means.repeat(run, axis=0)
            values = (np.subtract(pixels, centre, dtype=float) / self.found.span).astype(np.float32)
            _, rows, columns, channels = values.shape
            sides = even_side(rows, design.side), even_side(columns, design.side)
            tile = (run if design.across_images else 1, *sides, channels)
            self._transforms[design] = learn(values, tile, lapped=design.lapped)
        return self._transforms[design]

    def estimate(self, scheme: Scheme, *, dry: bool = False) -> Estimate:
        pixels, means, run = self.sample
        shape = self.found.stack.shape
        shared, background = float(len(header.pack_transform(scheme.transform))), header.flat_background(scheme)
        if means is not None and scheme.mean_step:
            data, background = encode_mean(means, scheme)
            shared += len(data) * math.prod(shape[1:]) / means.size
            background = background.repeat(run, axis=0)
        if dry:
            data, decoded = b"", approximate(pixels, background, scheme)[1]
        else:
            data, decoded = encode_band(pixels, background, scheme)
        scale = math.prod(shape) / pixels.size
        return Estimate(shared + scale * len(data), scale * errors(pixels, decoded, self.found.span)[0].sum())

    def choose_design(self, step: float, correction_step: float = 0) -> None:
        """Change one choice at a time, and keep what lowers the cost in bits and error."""
        worth = 0 if correction_step else BITS_PER_SQUARED_STEP * (self.found.span / step) ** 2
        costs: dict[Design, float] = {}

        def cost(design: Design) -> float:
            if design not in costs:
                size, squared_error = self.estimate(self.scheme(step, correction_step, design))
                costs[design] = 8 * size + worth * squared_error
            return costs[design]

        changes = [{"across_images": self.sample.run > 1}, {"side": 4}, {"side": 16}, {"lapped": False}, {"with_mean": False}]
        for change in changes:
            self.design = min(self.design, self.design._replace(**change), key=cost)

    def bounded_scheme(self, correction_step: float) -> Scheme:
        """The smallest of the schemes that leave it to corrections to bound the error."""

        def size(step: float) -> float:
            return self.estimate(self.scheme(step, correction_step)).bytes

        ladder = [min(max(correction_step * 2.0**k, self.finest), self.coarsest) for k in range(-1, 7)]
        step = min(ladder, key=size)
        self.choose_design(step, correction_step)
        bare = self.scheme(self.coarsest, correction_step, self.design._replace(with_mean=False))
        return min(self.scheme(step, correction_step), bare, key=lambda s: self.estimate(s).bytes)
