"""The schemes with the fewest bytes. Past some step, keeping the sums costs more than it saves."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..core.threads import map_threads
from .passes import Tally, lay_out
from .sample import take_excerpt
from .scheme import SUMS_ONLY
from .survey import Survey
from .tuning import Design, Tuner, by_curve

FIRST_STEP, LAST_STEP = 1 / 64, 4
"""As shares of the range. The walk starts fine, since coarse steps take long to correct."""
RAGGED = 1.25
"""Where corrections decide the size, the next step may raise it so much before it falls again."""


class Smallest(NamedTuple):
    tuner: Tuner
    step: float
    bytes: float
    """By the excerpt."""


def smallest_schemes(
    survey: Survey, is_enough: Callable[[Tally], bool] = lambda _: True, slack: float = 1
) -> list[Smallest]:
    """One for each curve, at the finest step whose size is within `slack` times the least."""
    tuners = by_curve(survey, take_excerpt(survey))
    return map_threads(lambda tuner: _smallest(tuner, is_enough, slack), tuners)


def _smallest(tuner: Tuner, is_enough: Callable[[Tally], bool], slack: float) -> Smallest:
    sizes: dict[tuple[float, Design], float] = {}

    def size_of(step: float, design: Design) -> float:
        if (step, design) not in sizes:
            tally = tuner.estimate(tuner.scheme(step, design), SUMS_ONLY)
            sizes[step, design] = tally.bytes if is_enough(tally) else math.inf
        return sizes[step, design]

    def walk(step: float, design: Design) -> float:
        """Halve the best step so far, and then double it, while the size may still fall."""
        for factor in 1 / 2, 2:
            at = step
            while tuner.finest < (at := at * factor) <= LAST_STEP * tuner.span:
                least, size = size_of(step, design), size_of(at, design)
                step = at if size < least else step
                if size > RAGGED * least or (factor > 1 and size == math.inf):
                    break
        return step

    # On large images shallower tiles would make shorter bands, which the excerpt cannot speak for.
    run = tuner.sample.run
    depth = tuner.shallow if lay_out(tuner.survey.stack.shape, (1, 1)).chunk >= run else run
    # Small plain tiles ring least, and no mean image leaves ghosts of what moves.
    plain, usual = Design(4, depth, lapped=False, with_mean=False), tuner.design._replace(depth=run)
    step = walk(FIRST_STEP * tuner.span, plain)
    designs = plain, usual, plain._replace(with_mean=usual.with_mean)
    tuner.design = min(designs, key=partial(size_of, step))
    step = walk(step, tuner.design)
    most = slack * size_of(step, tuner.design)
    step = min(
        at for (at, design), size in sizes.items() if design == tuner.design and size <= most
    )
    return Smallest(tuner, step, size_of(step, tuner.design))
