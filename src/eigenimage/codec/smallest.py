"""The files with the fewest bytes. Past some step, keeping the sums costs more than it saves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

from ..core.threads import map_threads
from .passes import lay_out
from .sample import take_excerpt
from .scheme import SUMS_ONLY
from .tuning import Design, Tuner, by_curve
from .writing import Draft, Writer

FIRST_STEP, LAST_STEP = 1 / 64, 4
"""As shares of the range. The walk starts fine, since coarse steps take long to correct."""
RAGGED = 1.25
"""Where corrections decide the size, the next step may raise it so much before it falls again."""
ABOUT_AS_SMALL = 1.1
"""Within this factor of the least size, a file that is better in another way is preferred."""
ESTIMATE_ERROR = 1.5
"""The factor by which the size of a stack that is much the same throughout may be misjudged."""
DRAFTS = 3
"""Held during a walk, which mostly ends a step or two past the best."""


class Candidate(NamedTuple):
    tuner: Tuner
    step: float
    draft: Draft


@dataclass(frozen=True)
class Smallest:
    """Seeks the fewest bytes that reach a PSNR, or else the finest step that a budget allows."""

    writer: Writer
    psnr: float = -math.inf
    budget: float = 0

    def candidates(self) -> list[Candidate]:
        """One for each curve that an excerpt of the stack does not rule out."""
        tuners = by_curve(self.writer.survey, take_excerpt(self.writer.survey))
        found = map_threads(self._on_excerpt, tuners)
        most = max(self.budget, ESTIMATE_ERROR * min(size for _, size in found))
        return [
            self._on_stack(tuner, step, size)
            for tuner, (step, size) in zip(tuners, found, strict=True)
            if size <= most
        ]

    def size_of(self, draft: Draft) -> float:
        return draft.result.bytes if draft.result.psnr >= self.psnr else math.inf

    def _on_excerpt(self, tuner: Tuner) -> tuple[float, float]:
        """Set the tuner's design, and give a step with its estimated size."""

        @cache
        def size_of(design: Design, step: float) -> float:
            tally = tuner.estimate(tuner.scheme(step, design), SUMS_ONLY)
            is_enough = self.writer.psnr(tally.squared_error, tally.images) >= self.psnr
            return tally.bytes if is_enough else math.inf

        designs = _designs(tuner)
        step = self._walk(tuner, partial(size_of, designs[0]), FIRST_STEP * tuner.span)
        tuner.design = min(designs, key=lambda design: size_of(design, step))
        step = self._walk(tuner, partial(size_of, tuner.design), step)
        return step, size_of(tuner.design, step)

    def _on_stack(self, tuner: Tuner, step: float, estimate: float) -> Candidate:
        @lru_cache(maxsize=DRAFTS)
        def draft(step: float) -> Draft:
            return self.writer.draft(tuner.scheme(step))

        if self.size_of(draft(step)) > (self.budget or ESTIMATE_ERROR * estimate):
            step = self._walk(tuner, lambda step: self.size_of(draft(step)), step)
        return Candidate(tuner, step, draft(step))

    def _walk(self, tuner: Tuner, size_of: Callable[[float], float], step: float) -> float:
        """Halve the step, and then double the best so far, while the size may still fall."""
        sizes = {step: size_of(step)}
        while (step := step / 2) > tuner.finest:
            sizes[step] = size_of(step)
            if sizes[step] > max(self.budget, RAGGED * min(sizes.values())):
                break
        step = min(sizes, key=sizes.__getitem__)
        while min(sizes.values()) > self.budget and (step := 2 * step) <= LAST_STEP * tuner.span:
            sizes[step] = size_of(step)
            if not sizes[step] < RAGGED * min(sizes.values()):
                break
        # A finer step needs fewer corrections where no estimate has looked.
        least = min(sizes.values())
        most = max(self.budget, least) if self.budget else ABOUT_AS_SMALL * least
        return min(step for step, size in sizes.items() if size <= most)


def _designs(tuner: Tuner) -> list[Design]:
    """First the likeliest: small plain tiles ring least, and a mean image shows what has moved."""
    run = tuner.sample.run
    # On large images shallower tiles would make shorter bands, which the excerpt cannot speak for.
    depth = tuner.shallow if lay_out(tuner.survey.stack.shape, (1, 1)).chunk >= run else run
    plain, usual = Design(4, depth, lapped=False, with_mean=False), tuner.design._replace(depth=run)
    return [plain, usual, plain._replace(with_mean=usual.with_mean)]
