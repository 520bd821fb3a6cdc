"""Correct a decoded band until it meets its constraints: on each pixel, on noise, and on sums."""

import math
import zlib
from collections.abc import Callable, Iterable

import numpy as np

from ..core.gaps import Gaps
from .boxes import FEWEST_FRAMES, Boxes, box_families
from .corrections import Correction
from .isophotes import find_isophotes
from .loops.pixels import LARGEST
from .loops.sums import pick_errors
from .regions import Excess, Family, Regions
from .scheme import Constraints, Scheme
from .transform import Numbers, peak

SPREADING_ROUNDS, FIXING_ROUNDS = 3, 40
"""The most rounds of each remedy. A band that is still off after them is stored without loss."""
SLACK = 1 / 0.7
"""Correcting one family disturbs the others, so after the first round sums within 1 % may stay."""
DIM_ERRORS = 1.5
"""Times the largest error: a black pixel, and one a little brighter, decode to less."""
BINS_AN_OCTAVE = 2
"""Of brightness, in each of which the error is held to the noise."""
AMOUNT_FINENESS = 4
"""The units in a typical amount that is spread, whose rounding then leaves 7 % of it."""
FIX_FINENESS, LONGEST_FIX_STEP = 64, 1 / 4
"""A float is fixed to one of so many parts of the step, or of this share of the range if less."""


def bounding_step(max_error: float, scheme: Scheme) -> float:
    """The coarsest step of corrections that leaves no pixel further off. 0 if there is none."""
    if scheme.is_whole:
        return 2 * math.floor(max_error) + 1
    # Leave room for rounding the corrected pixel to its dtype.
    kind = np.finfo(scheme.dtype)
    rounding = 2 * float(kind.eps) * max(-scheme.low, scheme.high, max_error)
    return 2 * max(0, max_error - rounding - float(kind.smallest_subnormal))


def _settle[F: Family](
    regions: Regions, families: list[F], remedy: Callable[[F, Excess], None], rounds: int
) -> bool:
    """Correct one family after another, until none is off."""
    for turn in range(rounds):
        is_settled = True
        for family in families:
            if excess := regions.excess(family, SLACK if turn else 1):
                remedy(family, excess)
                regions.measure()
                is_settled = False
        if is_settled:
            return True
    return False


def _enough(errors: Numbers, biases: Iterable[tuple[Numbers, Numbers]]) -> Numbers:
    """The places of errors that add up to their regions' biases: the larger first."""
    is_picked = np.zeros(len(errors), bool)
    for labels, bias in biases:
        signs = np.sign(bias)
        bias = bias - np.bincount(labels[is_picked], errors[is_picked], len(bias))
        places = np.flatnonzero((errors * (signs * (bias * signs > 0))[labels] > 0) & ~is_picked)
        own = errors[places]
        owners = labels[places]
        picked = np.zeros(len(places), bool)
        half = np.abs(bias) / 2
        for least in np.quantile(np.abs(own), [0.95, 0.8, 0.5, 0]) if len(own) else ():
            pick_errors(own, owners, bias, least, 2.0, picked)
        # Overshoot only where no smaller errors would do.
        pick_errors(own, owners, bias * (np.abs(bias) > half), 0.0, np.inf, picked)
        is_picked[places[picked]] = True
    return np.flatnonzero(is_picked)


class Corrector:
    """Changes `decoded` in place, just as the `corrections` that it collects will.

    It spreads amounts over cells, which is cheap, and fixes single pixels.
    """

    def __init__(
        self,
        pixels: Numbers,
        decoded: Numbers,
        gaps: Gaps | None,
        scheme: Scheme,
        constraints: Constraints,
    ) -> None:
        self._truth = pixels.astype(float, order="C")
        if gaps is not None:
            self._truth[gaps] = np.nan
        self._decoded = decoded
        self._gaps = gaps
        self._scheme = scheme
        self._constraints = constraints
        self.dim_limit, self._dim = 0.0, np.empty(0, bool)
        longest = min(constraints.max_error, LONGEST_FIX_STEP * (scheme.high - scheme.low))
        self._unit = (
            1 if scheme.is_whole else min(scheme.step * scheme.least_slope, longest) / FIX_FINENESS
        )
        self._fixes: tuple[Numbers, Numbers] | None = None
        """The pixels before any was fixed, and the units that have been added to each."""
        self.corrections: list[Correction] = []

    def correct(self) -> bool:
        """Whether it could be done."""
        bound, scheme = self._constraints.max_error, self._scheme
        if bound < math.inf:
            step = bounding_step(bound, scheme)
            self._add(Correction(np.rint(self._errors / -step), step))
        # Clipping and rounding bias what is dark, and all that is decodes to below this.
        self.dim_limit = scheme.low + DIM_ERRORS * peak(self._errors)
        self._dim = self._decoded < self.dim_limit
        regions = Regions(self._truth, self._decoded, self._dim, scheme, self._unit)
        boxes = list(box_families(regions, scheme))
        # Spreading could move a pixel past its bound.
        is_settled = bound == math.inf and _settle(regions, boxes, self._spread, SPREADING_ROUNDS)
        if self._constraints.allowed and self._fix_noise():
            is_settled = False
        if self._constraints.kept_error < 1:
            self._fix_largest(np.arange(self._truth.size), 1 - self._constraints.kept_error)
        # The decoder cannot tell the isophotes, so only single pixels can be fixed by them.
        isophotes = find_isophotes(self._truth, scheme)
        if isophotes or not is_settled:
            if self._fixes:
                regions.measure()
            families: list[Family] = [isophotes, *boxes] if isophotes else [*boxes]
            if not _settle(regions, families, self._fix_sums, FIXING_ROUNDS):
                return False
        if self._fixes:
            self.corrections.append(Correction(self._fixes[1], self._unit))
        if any(peak(each.amounts) >= LARGEST // 2 for each in self.corrections):
            return False
        if bound == math.inf:
            return True
        return not np.any(np.abs(self._decoded.astype(scheme.dtype) - self._truth) > bound)

    @property
    def _errors(self) -> Numbers:
        errors: Numbers = self._decoded - self._truth
        return errors if self._gaps is None else np.nan_to_num(errors, copy=False)

    def _add(self, correction: Correction) -> None:
        if correction.amounts.any():
            correction.apply(self._decoded, self._dim, self._gaps, self._scheme)
            self.corrections.append(correction)

    def _spread(self, family: Boxes, excess: Excess) -> None:
        """Cancel the errors of as few cells as will do, and empty those that should be black."""
        errors = excess.errors.ravel()
        is_black = (excess.is_black & excess.is_off).ravel()
        places = _enough(errors, [(labels.ravel(), bias) for labels, bias in excess.biases])
        sizes = np.abs(errors[places])
        unit = max(float(np.median(sizes)) / AMOUNT_FINENESS, float(sizes.max()) / 2**20)
        unit = max(1, round(unit)) if self._scheme.is_whole else unit
        amounts = np.zeros(len(errors))
        amounts[places] = np.rint(errors[places] / -unit)
        # One large amount for them all takes few bits, and clipping takes up the rest.
        amounts[is_black] = np.floor(errors[is_black].max(initial=0) / -unit)
        seed = zlib.crc32(amounts.tobytes()) % 2**14
        self._add(
            Correction(amounts.reshape(excess.errors.shape), unit, family.cell, family.is_dim, seed)
        )

    def _fix_sums(self, family: Family, excess: Excess) -> None:
        """Take away the largest errors that lean the wrong way, which can only help each pixel."""
        is_member = family.by_pixel(excess.is_off, self._truth.shape)
        is_member &= self._decoded != self._truth
        places = np.flatnonzero(is_member & self._dim if family.is_dim else is_member)
        errors = np.nan_to_num(self._decoded.take(places) - self._truth.take(places), copy=False)
        cells = np.arange(excess.errors.size, dtype=np.int32).reshape(excess.errors.shape)
        cells = family.by_pixel(cells, self._truth.shape).take(places)
        biases = ((labels.take(cells), bias) for labels, bias in excess.biases)
        self._fix(places[_enough(errors, biases)])

    def _fix_noise(self) -> bool:
        """At each brightness, take away the largest errors until the rest are small enough."""
        floor, growth = np.transpose(self._constraints.allowed)
        truth = np.nan_to_num(self._truth, nan=self._scheme.low)
        is_changed = False
        # A user may go by a pixel's value, or by its mean over time.
        means = [truth.mean(axis=0, keepdims=True)] if len(truth) >= FEWEST_FRAMES else []
        is_valid = ~np.isnan(self._truth)
        for brightness in *means, truth:
            allowed = (floor + growth * (brightness - self._scheme.low)).clip(min=0) * is_valid
            heights = (brightness - self._scheme.low) / self._scheme.least_slope
            bins = (BINS_AN_OCTAVE * np.log2(1 + heights.clip(min=0))).astype(int)
            bins = np.broadcast_to(bins * len(floor) + np.arange(len(floor)), truth.shape).ravel()
            squares = np.bincount(bins, np.square(self._errors).ravel())
            over = squares - np.bincount(bins, allowed.ravel())
            for each in np.flatnonzero(over > 0):
                self._fix_largest(np.flatnonzero(bins == each), over[each] / squares[each])
                is_changed = True
        return is_changed

    def _fix_largest(self, places: Numbers, share: float) -> None:
        """Take away this share of the squared error at these places."""
        squares = np.nan_to_num(self._decoded.take(places) - self._truth.take(places)) ** 2
        order = np.argsort(-squares, kind="stable")[: np.count_nonzero(squares)]
        self._fix(places[order[: squares[order].cumsum().searchsorted(share * squares.sum()) + 1]])

    def _fix(self, places: Numbers) -> None:
        """Bring these pixels to the truth, or for floats as near as a unit."""
        if self._fixes is None:
            self._fixes = self._decoded.copy(), np.zeros(self._decoded.shape)
        before, amounts = self._fixes
        units = (self._truth.take(places) - before.take(places)) / self._unit
        is_black = self._truth.take(places) == self._scheme.low
        # Rounding their running sum keeps their total.
        rounded = np.diff(np.rint(np.where(is_black, 0, units).cumsum()), prepend=0)
        amounts.ravel()[places] = np.where(is_black, np.floor(units), rounded)
        fixed = before.take(places) + amounts.take(places) * self._unit
        self._decoded.ravel()[places] = self._scheme.finished(fixed)
