"""Find the quantiser step at which a costly, nearly monotone measure falls in a window."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

_LONGEST_STRIDE = 2.0
_NARROWEST_BRACKET = 1e-5


@dataclass
class Search:
    """A secant search on log(step), in which one measure starts where a cheaper one ended."""

    step: float
    finest: float
    coarsest: float
    slope: float = -6.5
    """Of the measure, which falls as the step grows, against log(step)."""
    tried: dict[float, float] = field(default_factory=dict)
    """The latest measure at each step that it was taken at."""

    def run(self, measure: Callable[[float], float], aim: float, slack: tuple[float, float], tries: int) -> bool:
        """Measure until a result lies within `slack`, and leave `step` at the best next guess."""
        self.tried = {}
        for _ in range(tries):
            step = min(max(self.step, self.finest), self.coarsest)
            if step in self.tried:
                break
            self.tried[step] = found = measure(step)
            self.step = min(max(self._next(aim), self.finest), self.coarsest)
            if slack[0] <= found <= slack[1]:
                return True
        return False

    def _next(self, aim: float) -> float:
        points = [(math.log(step), found - aim) for step, found in self.tried.items()]
        x, miss = points[-1]
        if len(points) > 1 and x != points[-2][0]:
            slope = (miss - points[-2][1]) / (x - points[-2][0])
            # Where the measure is flat, or rises, stride further.
            self.slope = slope if -math.inf < slope < -0.01 else min(self.slope / 3, -0.01)
        proposal = x + min(max(-miss / self.slope, -_LONGEST_STRIDE), _LONGEST_STRIDE)
        coarse = min((x for x, miss in points if miss < 0), default=math.inf)
        fine = max((x for x, miss in points if miss >= 0 and x < coarse), default=-math.inf)
        if coarse - fine < _NARROWEST_BRACKET:
            return next(reversed(self.tried))
        # At a jump the secant creeps up on one end of the bracket, so halve it every other time.
        creeping = len(points) > 3 and len(points) % 2
        if coarse - fine < math.inf and (creeping or not fine <= proposal <= coarse):
            proposal = (fine + coarse) / 2
        return math.exp(proposal)
