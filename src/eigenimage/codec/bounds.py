"""Amend a decoded band until it keeps its promises: on each pixel, on the noise, and on sums."""

import math
import zlib
from collections.abc import Callable

import numpy as np

from ..core.gaps import Gaps
from .amendments import Amendment
from .background import find_background
from .loops.pixels import LARGEST
from .loops.sums import pick_errors
from .regions import FEWEST_FRAMES, Excess, Family, Regions
from .scheme import Promise, Scheme
from .transform import Numbers, peak

Remedy = Callable[[Family, Excess], None]

SPREADING_ROUNDS, FIXING_ROUNDS = 3, 40
"""The most rounds of each remedy. A band that is still off after them is stored without loss."""
SLACK = 1 / 0.7
"""Mending one family disturbs the others, so after the first round sums within 1 % may stay."""
DIM_ERRORS = 1.5
"""Times the largest error."""
BANDS_AN_OCTAVE = 2
"""Of brightness, in each of which the error is held to the noise."""
AMOUNT_FINENESS = 4
"""The units in a typical amount that is spread."""
FIX_FINENESS = 64
"""The parts of a step to which a float is fixed."""


def correction_step(max_error: float, scheme: Scheme) -> float:
    """The coarsest step of corrections that leaves no pixel further off. 0 if there is none."""
    if scheme.is_whole:
        return 2 * math.floor(max_error) + 1
    # Leave room for rounding the corrected pixel to its dtype.
    kind = np.finfo(scheme.dtype)
    rounding = 2 * float(kind.eps) * max(-scheme.low, scheme.high, max_error)
    return 2 * max(0, max_error - rounding - float(kind.smallest_subnormal))


def _settle(regions: Regions, mend: Remedy, rounds: int) -> bool:
    """Mend one family after another, until none is off."""
    families = list(regions.families())
    for turn in range(rounds):
        is_settled = True
        for family in families:
            if excess := regions.excess(family, SLACK if turn else 1):
                mend(family, excess)
                regions.measure()
                is_settled = False
        if is_settled:
            return True
    return False


def _enough(errors: Numbers, dues: list[tuple[Numbers, Numbers]]) -> Numbers:
    """The places of errors that add up to their regions' dues: the larger first, else at random."""
    is_picked = np.zeros(len(errors), bool)
    for labels, due in dues:
        signs = np.sign(due)
        due = due - np.bincount(labels[is_picked], errors[is_picked], len(due))
        places = np.flatnonzero((errors * (signs * (due * signs > 0))[labels] > 0) & ~is_picked)
        own, picked = errors[places], np.zeros(len(places), bool)
        whole_due = np.abs(due)
        for least in np.quantile(np.abs(own), [0.95, 0.8, 0.5, 0]) if len(own) else ():
            pick_errors(own, labels[places], due, least, 2.0, picked)
        # Overshoot only where no smaller errors would do.
        pick_errors(own, labels[places], due * (np.abs(due) > whole_due / 2), 0.0, np.inf, picked)
        is_picked[places[picked]] = True
    return np.flatnonzero(is_picked)


class Mender:
    """Changes `decoded` in place, just as the `amendments` that it collects will."""

    def __init__(
        self, pixels: Numbers, decoded: Numbers, gaps: Gaps | None, scheme: Scheme, promise: Promise
    ) -> None:
        self._truth = pixels.astype(float, order="C")
        if gaps is not None:
            self._truth[gaps] = np.nan
        self._decoded, self._gaps, self._scheme, self._promise = decoded, gaps, scheme, promise
        self.dim_limit, self._dim = 0.0, np.empty(0, bool)
        self._unit = min(scheme.step, promise.max_error) / FIX_FINENESS
        self._unit = 1 if scheme.is_whole else self._unit * scheme.least_slope
        self._fixes: tuple[Numbers, Numbers] | None = None
        """The pixels before any was fixed, and the units that have been added to each."""
        self.amendments: list[Amendment] = []

    def mend(self) -> bool:
        """Whether it could be done."""
        bound = self._promise.max_error
        if bound < math.inf:
            step = correction_step(bound, self._scheme)
            self._add(Amendment(np.rint(self._errors / -step), step))
        # Clipping and rounding bias what is dark, and all that is decodes to below this.
        low, largest = self._scheme.low, peak(self._errors)
        background = find_background(self._truth, low, largest)
        self.dim_limit = low + min(
            DIM_ERRORS * largest, background.level if background else math.inf
        )
        self._dim = self._decoded < self.dim_limit
        regions = Regions(self._truth, self._decoded, self._dim, self._scheme)
        # Spreading an amount over a cell is cheap, but could move a pixel past its bound.
        is_settled = bound == math.inf and _settle(regions, self._spread, SPREADING_ROUNDS)
        if self._promise.allowed and self._fix_noise():
            is_settled = False
        if self._promise.kept_error < 1:
            self._fix_largest(np.arange(self._truth.size), 1 - self._promise.kept_error)
        # Single pixels can be fixed by where the background really is, too.
        for dim in [self._dim] * (not is_settled) + ([background.mask] if background else []):
            self._dim = dim
            regions = Regions(self._truth, self._decoded, dim, self._scheme)
            if not _settle(regions, self._fix_sums, FIXING_ROUNDS):
                return False
        if self._fixes:
            self.amendments.append(Amendment(self._fixes[1], self._unit))
        if any(peak(a.amounts) >= LARGEST // 2 for a in self.amendments):
            return False
        if bound == math.inf:
            return True
        rounded = self._decoded.astype(self._scheme.dtype)
        return not np.any(np.abs(rounded - self._truth) > bound)

    @property
    def _errors(self) -> Numbers:
        errors: Numbers = self._decoded - self._truth
        return errors if self._gaps is None else np.nan_to_num(errors, copy=False)

    def _add(self, amendment: Amendment) -> None:
        if amendment.amounts.any():
            amendment.apply(self._decoded, self._dim, self._gaps, self._scheme)
            self.amendments.append(amendment)

    def _spread(self, family: Family, excess: Excess) -> None:
        """Cancel the errors of as few cells as will do, and empty those that should be black."""
        errors, is_black = excess.errors.ravel(), np.zeros(excess.errors.size, bool)
        places = _enough(errors, [(labels.ravel(), due) for labels, due in excess.dues])
        sizes = np.abs(errors[places])
        for labels, due in excess.dues:
            is_black |= (excess.is_black & (due[labels] != 0)).ravel()
        unit = max(float(np.median(sizes)) / AMOUNT_FINENESS, float(sizes.max()) / 2**20)
        unit = max(1, round(unit)) if self._scheme.is_whole else unit
        amounts = np.zeros(len(errors))
        amounts[places] = np.rint(errors[places] / -unit)
        # One large amount for them all takes few bits, and clipping takes up the rest.
        amounts[is_black] = np.floor(errors[is_black].max(initial=0) / -unit)
        seed = zlib.crc32(amounts.tobytes()) % 2**14
        self._add(
            Amendment(amounts.reshape(excess.errors.shape), unit, family.cell, family.is_dim, seed)
        )

    def _fix_sums(self, family: Family, excess: Excess) -> None:
        """Take away the largest errors that lean the wrong way, which can only help each pixel."""
        sides = zip(self._truth.shape, (*family.cell, 1), strict=True)
        cells = np.ix_(*(np.arange(size) // side for size, side in sides))
        errors = self._errors * self._dim if family.is_dim else self._errors
        dues = [(labels[cells].ravel(), due) for labels, due in excess.dues]
        self._fix(_enough(errors.ravel(), dues))

    def _fix_noise(self) -> bool:
        """At each brightness, take away the largest errors until the rest are small enough."""
        floor, growth = np.transpose(self._promise.allowed)
        truth, is_changed = np.nan_to_num(self._truth, nan=self._scheme.low), False
        # A user may go by a pixel's value, or by its mean over time.
        means = [truth.mean(axis=0, keepdims=True)] if len(truth) >= FEWEST_FRAMES else []
        is_valid = ~np.isnan(self._truth)
        for brightness in *means, truth:
            allowed = (floor + growth * (brightness - self._scheme.low)).clip(min=0) * is_valid
            heights = (brightness - self._scheme.low) / self._scheme.least_slope
            kinds = (BANDS_AN_OCTAVE * np.log2(1 + heights.clip(min=0))).astype(int)
            kinds = np.broadcast_to(kinds * len(floor) + np.arange(len(floor)), truth.shape).ravel()
            squares = np.bincount(kinds, np.square(self._errors).ravel())
            over = squares - np.bincount(kinds, allowed.ravel())
            for kind in np.flatnonzero(over > 0):
                self._fix_largest(np.flatnonzero(kinds == kind), over[kind] / squares[kind])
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
        amounts.ravel()[places] = np.where(is_black, np.floor(units), np.rint(units))
        fixed = before.take(places) + amounts.take(places) * self._unit
        self._decoded.ravel()[places] = self._scheme.finished(fixed)
