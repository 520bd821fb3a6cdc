"""Which fits a comparison takes, run side by side."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from ..core.progress import tracked
from ..core.threads import stream_threads
from .accuracy import Scores
from .settings import Scope, Setting, largest_settings
from .slices import Job, Outcome, run
from .storage import best_storage
from .subset import Subset

THREADS = 4
"""Each holds a copy of the training images, and a decomposition."""


def each[T, U](function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    with stream_threads(function, items, THREADS) as results:
        return list(tracked(results, len(items)))


def sweep(subset: Subset, targets: list[float], scope: Scope) -> list[Outcome]:
    work = partial(run, subset, scope.ranks)
    outcomes = each(work, _sliced_jobs(subset, min(targets), scope))
    if "glram" in scope.methods:
        outcomes += each(work, _glram_jobs(subset, outcomes, targets))
    return [outcome for outcome in outcomes if outcome.job.setting.method in scope.methods]


def _sliced_jobs(subset: Subset, ratio: float, scope: Scope) -> list[Job]:
    """Folds and splits of the same number have the same training images, and share a fit."""
    shape, jobs = subset.images.shape, []
    for k in dict.fromkeys(split.k for split in subset.splits or subset.folds):
        parts = [part for part in subset.folds + subset.splits if part.k == k]
        fewest = min(len(part.training) for part in parts)
        uses = [*zip_longest(range(len(subset.folds)), subset.splits_at(k))]
        uses += [(None, None)] if subset.folds else []
        settings = largest_settings(shape, fewest, ratio if subset.folds else math.inf, scope)
        jobs += [Job(setting, *use) for setting in settings for use in uses]
    return jobs


def _glram_jobs(subset: Subset, outcomes: list[Outcome], targets: list[float]) -> list[Job]:
    """GLRAM needs a fit for each size. It refines the eigenimages, so it takes their best sizes."""
    storage = best_storage(subset, outcomes, targets)
    scores = Scores(subset, outcomes)
    to_store = dict.fromkeys(row.setting.ranks for row in storage if row.method == "eigenimage")
    folds = [None, *range(len(subset.folds))]
    return [Job(Setting("glram", ranks), fold) for ranks in to_store for fold in folds] + [
        Job(Setting("glram", scores.chosen("eigenimage", [split]).ranks), split=split)
        for split in range(len(subset.splits))
    ]
