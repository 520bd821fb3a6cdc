"""Find the quantiser step at which a costly, nearly monotone measure falls in a window."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

USUAL_SLOPE = -6.0
"""Decibels for each unit of log(step), on faces, cells and videos."""
_LONGEST_STRIDE = 2.0
"""This and the next three are in log(step), or in decibels for each unit of it."""
_FLATTEST_SLOPE = -0.01
_NARROWEST_BRACKET = 1e-4
_SCATTER = 0.02
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass
class Search:
    """A secant search on log(step). Each run starts where the last, on a cheaper measure, ended."""

    step: float
    finest: float
    coarsest: float
    aim: float
    slope: float = USUAL_SLOPE
    """Of the measure, which falls as the step grows, against log(step)."""
    tried: dict[float, float] = field(default_factory=dict)
    """The last run's measure at each of its steps."""

    def run(self, measure: Callable[[float], float], within: float, tries: int = 12) -> None:
        """Measure until a result is close to the aim, and leave `step` at the best next guess."""
        self.tried, self.slope = {}, min(max(self.slope, 2 * USUAL_SLOPE), USUAL_SLOPE / 2)
        self._move(self.step)
        while len(self.tried) < tries and self.step not in self.tried:
            value = self.tried[self.step] = measure(self.step)
            self._move(self._next())
            if abs(value - self.aim) <= within:
                return

    def shift(self, miss: float, step: float, slope: float) -> None:
        """Go on from a step at which another measure missed the aim by so much."""
        if math.isfinite(miss) and slope < 0:
            self.slope = slope
            self._move(step * math.exp(min(max(-miss / slope, -0.5), 0.5)))

    def _move(self, step: float) -> None:
        self.step = min(max(step, self.finest), self.coarsest)

    def _next(self) -> float:
        points = [(math.log(step), value - self.aim) for step, value in self.tried.items()]
        x, miss = points[-1]
        if len(points) > 1 and x != points[-2][0] and math.isfinite(miss - points[-2][1]):
            slope = (miss - points[-2][1]) / (x - points[-2][0])
            # Where the measure is flat, or rises, stride further.
            self.slope = min(slope if slope < 0 else self.slope / 3, _FLATTEST_SLOPE)
        proposal = x + min(max(-miss / self.slope, -_LONGEST_STRIDE), _LONGEST_STRIDE)
        coarse = min((x for x, miss in points if miss < 0), default=math.inf)
        fine = max((x for x, miss in points if miss >= 0 and x < coarse), default=-math.inf)
        if coarse - fine < _NARROWEST_BRACKET:
            # The measure jumps here. It is ragged where few values decide it, so look around.
            return math.exp(coarse + _SCATTER * (len(points) * _GOLDEN % 1 - 0.5))
        # At a jump the secant creeps up on one end of the bracket, so halve it every other time.
        creeping = len(points) > 3 and len(points) % 2
        if coarse - fine < math.inf and (creeping or not fine < proposal < coarse):
            proposal = (fine + coarse) / 2
        return math.exp(proposal)
