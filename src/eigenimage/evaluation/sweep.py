"""Which fits a comparison takes, run side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from ..core.progress import tracked
from ..core.threads import stream_threads
from .accuracy import Scores
from .sample import Sample
from .settings import Setting, largest_settings
from .storage import best_storage
from .trials import Job, Trial, run

T = TypeVar("T")
U = TypeVar("U")

THREADS = 4
"""Each holds a copy of the training images, and a decomposition."""


def each(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    with stream_threads(function, items, THREADS) as results:
        return list(tracked(results, len(items)))


def sweep(sample: Sample, targets: list[float], joins: list[int]) -> list[Trial]:
    trials = each(partial(run, sample), _sliced_jobs(sample, min(targets), joins))
    return trials + each(partial(run, sample), _glram_jobs(sample, trials, targets))


def _sliced_jobs(sample: Sample, ratio: float, joins: list[int]) -> list[Job]:
    folds = dict.fromkeys([*sample.rebuilt_folds, *sample.scored_folds])
    fewest = len(sample.split(0)[0])
    return [
        Job(setting, fold, fold in sample.rebuilt_folds, fold in sample.scored_folds)
        for setting in largest_settings(sample.images.shape, fewest, ratio, joins)
        for fold in folds
    ]


def _glram_jobs(sample: Sample, trials: list[Trial], targets: list[float]) -> list[Job]:
    """GLRAM needs a fit for each size. It refines the eigenimages, so it takes their best sizes."""
    storage, scores = best_storage(sample, trials, targets), Scores(sample, trials)
    to_store = dict.fromkeys(row.setting.ranks for row in storage if row.method == "eigenimage")
    to_score = {fold: scores.chosen("eigenimage", [fold]).ranks for fold in sample.scored_folds}
    return [
        Job(Setting("glram", ranks), fold, rebuilds=True)
        for ranks in to_store
        for fold in sample.rebuilt_folds
    ] + [Job(Setting("glram", ranks), fold, recognises=True) for fold, ranks in to_score.items()]
