"""Choose the tiles, and whether to store a mean image, by trying them on a sample."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.threads import map_threads
from .background import has_dim_background
from .bands import approximate, encode_band, encode_mean
from .header import pack_transform
from .learning import learn
from .passes import Tally, errors
from .sample import Sample, take_sample
from .scheme import STEEPEST, Constraints, Curve, Scheme
from .survey import Survey
from .transform import Numbers, Transform, even_side

BITS_PER_SQUARED_STEP = 9.0
"""The exchange rate: a quantiser's error, step² / 12, falls by 2 ln 2 of itself for each bit."""
FINEST = 2**-20
"""The least step, as a share of the range: float32 and 30-bit coefficients go no further."""
MANY_IMAGES = 64
"""From here on a mean image costs too little to count."""
MEAN_STEP = 1.0
"""Over the root of the count, in steps: its error is repeated in every image that leaves it."""
UNDERSHOOT, MUCH_BLACK = 0.2, 0.1
"""Where more than this share is black, it saves 5 to 15 % on MRI, digits and objects."""
ROOT_CONTRAST = 32
"""From here square roots are worth a try: they save a calcium movie up to a quarter."""


class Design(NamedTuple):
    side: int = 8
    depth: int = 1
    lapped: bool = True
    with_mean: bool = True


class Tuner:
    """Holds the best design so far, and makes schemes of it."""

    def __init__(self, survey: Survey, sample: Sample | None = None, **fields: Any) -> None:
        """`fields` are the same in every scheme."""
        self.survey, self.sample = survey, sample or take_sample(survey)
        self.count = survey.stack.shape[0]
        self.design = Design(with_mean=survey.mean is not None)
        none: Any = None
        self._bare = Scheme(
            survey.dtype, float(survey.low), float(survey.high), 0, none, 0, **fields
        )
        low, middle, high = self._bare.to_values(
            np.c_[[survey.low, self.sample.median, survey.high]]
        )
        self._bare = replace(
            self._bare, offset=float(middle[0]), undershoot=UNDERSHOOT * self._has_black
        )
        self.span = float(np.max(high.astype(float) - low))
        """Of the values that are coded."""
        self.finest = FINEST * self.span
        self.coarsest = 1024 * self.span * math.sqrt(self.count)
        self._transforms: dict[Design, Transform] = {}

    @property
    def has_curve(self) -> bool:
        return bool(self._bare.curve)

    @property
    def shallow(self) -> int:
        """A depth of a few images that divides the sample's runs."""
        run = self.sample.run
        return next(depth for depth in (4, 3, 5, 2, run) if not run % depth)

    @property
    def _has_black(self) -> bool:
        """Whether many rows of 16 pixels are black, as around an object but not between photons."""
        rows = self.sample.pixels.ravel()[: self.sample.pixels.size // 16 * 16].reshape(-1, 16)
        return bool(np.sum((rows == self.survey.low).all(axis=1)) > MUCH_BLACK * len(rows))

    def scheme(self, step: float, design: Design | None = None) -> Scheme:
        design = design or self.design
        step = min(max(step, self.finest), self.coarsest)
        if design not in self._transforms:
            self._transforms[design] = self._learn(design)
        mean_step = max(self.finest, MEAN_STEP * step / math.sqrt(self.count)) * design.with_mean
        return replace(
            self._bare, transform=self._transforms[design], step=step, mean_step=mean_step
        )

    def _learn(self, design: Design) -> Transform:
        pixels, means, _, _ = self.sample
        centre: Any = self._bare.offset
        if means is not None and design.with_mean:
            centre = self.sample.under(self._bare.to_values(means))
        values = np.subtract(self._bare.to_values(pixels), centre, dtype=float) / self.span
        _, rows, columns, channels = values.shape
        tile = design.depth, even_side(rows, design.side), even_side(columns, design.side), channels
        return learn(values.astype(np.float32), tile, lapped=design.lapped)

    def background(self, scheme: Scheme) -> tuple[float, Numbers]:
        """The bytes of the whole mean image, and the background under the sample."""
        means = self.sample.means
        if means is None or not scheme.mean_step:
            return 0, scheme.flat_background
        data, patches = encode_mean(means, scheme)
        size = len(data) * math.prod(self.survey.stack.shape[1:]) / means.size
        return size, self.sample.under(patches)

    def estimate(self, scheme: Scheme, constraints: Constraints | None = None) -> Tally:
        """The stack's bytes and squared error, by the sample. Without constraints, uncorrected."""
        pixels = self.sample.pixels
        size, background = self.background(scheme)
        if constraints is None:
            data, decoded = approximate(pixels, background, scheme)
        else:
            data, decoded, _ = encode_band(pixels, None, background, scheme, constraints)
        scale = math.prod(self.survey.stack.shape) / pixels.size
        size += len(data) * scale + len(pack_transform(scheme.transform))
        squares, _ = errors(pixels, decoded, None, self.survey.span)
        return Tally(self.count, round(size), scale * float(squares.sum()))

    def choose_design(self, step: float) -> None:
        """Change a choice at a time, and keep what lowers the cost in bits and error."""
        slope = np.mean([a + b * self.span for a, b, _ in self._bare.curve] or 1)
        worth = BITS_PER_SQUARED_STEP * (self.survey.span / (step * slope)) ** 2
        costs: dict[Design, float] = {}

        def cost(design: Design) -> float:
            tally = self.estimate(self.scheme(step, design))
            return float(8 * tally.bytes + worth * tally.squared_error)

        def attempt(*changes: dict[str, Any]) -> None:
            designs = [self.design, *(self.design._replace(**change) for change in changes)]
            new = [design for design in dict.fromkeys(designs) if design not in costs]
            costs.update(zip(new, map_threads(cost, new), strict=True))
            self.design = min(costs, key=costs.__getitem__)

        run = self.sample.run
        attempt({"depth": self.shallow})
        attempt({"side": 4}, {"depth": run} if self.design.depth > 1 else {"side": 16})
        if self.design.side == 4 or self.count < MANY_IMAGES:
            attempt({"lapped": False}, {"with_mean": False})
        if self.design.depth > 1:
            attempt({"depth": run}, {"side": 2 * self.design.side})

    def smallest(self, steps: Iterable[float], constraints: Constraints) -> tuple[int, Scheme]:
        """The bytes and the scheme of the step at which meeting the constraints costs the least."""
        schemes = [self.scheme(step) for step in steps]
        sizes = map_threads(lambda scheme: self.estimate(scheme, constraints).bytes, schemes)
        return min(sizes), schemes[sizes.index(min(sizes))]


def by_curve(survey: Survey, sample: Sample, whole: bool = False) -> list[Tuner]:
    """Tuners for the pixels as they are and, on a dim background, for their square roots.

    Those have a worse PSNR for their bytes. But a bright object rings far less into its
    background, so they need fewer corrections.
    """
    curves: list[Curve] = [()]
    if has_dim_background(sample.pixels, survey.low, survey.span, ROOT_CONTRAST):
        # With a = 1, the slope at a height h above c is √(1 + 4 b h).
        root = 1, (STEEPEST**2 - 1) / (4 * survey.span), float(survey.low)
        curves.append((root,) * sample.pixels.shape[3])
    return [Tuner(survey, sample, curve=curve, whole=whole) for curve in curves]
