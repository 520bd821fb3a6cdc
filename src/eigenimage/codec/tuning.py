"""Choose the tiles, and whether to store a mean image, by trying them on a sample."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.threads import map_threads
from .bands import Scheme, approximate, approximate_mean, encode_band, flat_background
from .entropy import encode_planes
from .header import pack_transform
from .learning import learn
from .passes import Tally, errors
from .sample import take_sample
from .survey import Survey
from .transform import Transform, even_side

BITS_PER_SQUARED_STEP = 8.0
"""The exchange rate: a quantiser's error, step² / 12, falls by 2 ln 2 of itself for each bit."""
FINEST = 2**-20
"""The least step, as a share of the range: float32 and 30-bit coefficients go no further."""
MANY_IMAGES = 64
"""From here on a mean image costs too little to count."""


class Design(NamedTuple):
    side: int = 8
    across_images: bool = False
    lapped: bool = True
    with_mean: bool = True


class Tuner:
    """Holds the best design so far, and makes schemes of it."""

    def __init__(self, found: Survey, *, whole: bool = False) -> None:
        self._whole = whole
        self.found, self.sample = found, take_sample(found)
        self.count = found.stack.shape[0]
        self.design = Design(with_mean=found.mean is not None)
        self.finest = FINEST * found.span
        self.coarsest = 1024 * found.span * math.sqrt(self.count)
        self._transforms: dict[Design, Transform] = {}

    def scheme(
        self, step: float, correction_step: float = 0, design: Design | None = None
    ) -> Scheme:
        design = design or self.design
        if design not in self._transforms:
            self._transforms[design] = self._learn(design)
        # The mean's error is repeated in every image that does not mend it.
        mean_step = max(self.finest, 2 * step / math.sqrt(self.count)) if design.with_mean else 0
        pixels = self.found.dtype, float(self.found.low), float(self.found.high), self.sample.median
        return Scheme(
            *pixels, self._transforms[design], step, mean_step, correction_step, self._whole
        )

    def _learn(self, design: Design) -> Transform:
        pixels, means, run, median = self.sample
        centre = means.repeat(run, axis=0) if means is not None and design.with_mean else median
        values = (np.subtract(pixels, centre, dtype=float) / self.found.span).astype(np.float32)
        _, rows, columns, channels = values.shape
        sides = even_side(rows, design.side), even_side(columns, design.side)
        tile = (run if design.across_images else 1, *sides, channels)
        return learn(values, tile, lapped=design.lapped)

    def estimate(self, scheme: Scheme, *, dry: bool = False) -> Tally:
        """The whole stack's bytes and squared error, going by the sample. Dry, only the error."""
        pixels, means, run, _ = self.sample
        scale = math.prod(self.found.stack.shape) / pixels.size
        size, background = 0.0, flat_background(scheme)
        if means is not None and scheme.mean_step:
            planes, patches = approximate_mean(means, scheme)
            background = patches.repeat(run, axis=0)
            if self.count < MANY_IMAGES and not dry:
                size += len(encode_planes(planes)) * scale * run / self.count
        if dry:
            decoded = approximate(pixels, background, scheme)[1]
        else:
            data, decoded = encode_band(pixels, background, scheme)
            size += len(data) * scale + len(pack_transform(scheme.transform))
        squares, _ = errors(pixels, decoded, self.found.span)
        return Tally(self.count, round(size), scale * float(squares.sum()))

    def choose_design(self, step: float, correction_step: float = 0) -> None:
        """Change a choice at a time, and keep what lowers the cost in bits and error."""
        worth = 0 if correction_step else BITS_PER_SQUARED_STEP * (self.found.span / step) ** 2
        costs: dict[Design, float] = {}

        def cost(design: Design) -> float:
            tally = self.estimate(self.scheme(step, correction_step, design))
            return 8 * tally.bytes + worth * tally.squared_error

        def attempt(*changes: dict[str, Any]) -> None:
            designs = [self.design, *(self.design._replace(**change) for change in changes)]
            new = [design for design in dict.fromkeys(designs) if design not in costs]
            costs.update(zip(new, map_threads(cost, new), strict=True))
            self.design = min(costs, key=costs.__getitem__)

        attempt({"across_images": self.sample.run > 1})
        attempt({"side": 4}, {"side": 16})
        if self.design.side == 4 or self.count < MANY_IMAGES:
            attempt({"lapped": False}, {"with_mean": False})

    def bounded_scheme(self, correction_step: float) -> Scheme:
        """The smallest of the schemes that leave it to corrections to bound the error."""

        def size(scheme: Scheme) -> int:
            return self.estimate(scheme).bytes

        def smallest(*schemes: Scheme) -> Scheme:
            sizes = map_threads(size, schemes)
            return schemes[sizes.index(min(sizes))]

        # The best step leaves about the noise to the corrections, whatever its size.
        steps = np.clip(correction_step * 4.0 ** np.arange(6), self.finest, self.coarsest)
        step = smallest(*(self.scheme(float(s), correction_step) for s in np.unique(steps))).step
        self.choose_design(step, correction_step)
        near = [self.scheme(max(self.finest, step * k), correction_step) for k in (0.5, 1, 2)]
        # Sparse or few-valued images are best left untransformed.
        bare = replace(near[0], step=self.coarsest, mean_step=0)
        return smallest(*near, bare, replace(bare, step=0))
