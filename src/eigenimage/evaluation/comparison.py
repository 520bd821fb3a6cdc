"""Which method, at what size, for these images?"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeVar

from ..core.blocks import is_small
from ..core.progress import tracked
from ..core.quality import Meter
from ..core.stack import as_stack
from ..core.threads import map_threads
from . import advice
from .accuracy import RAW, SELF_TUNED, Accuracy, Scores, by_raw_pixels, by_self_tuning, scored
from .sample import Sample, draw_sample
from .settings import METHODS, Setting, largest_settings
from .storage import Storage, best_storage
from .trials import Job, Trial, run

T = TypeVar("T")
U = TypeVar("U")

RATIOS = (20.0, 10.0, 5.0)
THREADS = 8
"""Each holds a copy of the training images, and a decomposition."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    sample: Sample
    storage: list[Storage]
    """Each method's best setting at each ratio asked for."""
    storage_curves: list[Storage]
    """The same at many more ratios."""
    recognition: list[Accuracy]
    """Raw pixels, each method and the self-tuned recogniser. Empty without usable labels."""
    recognition_curves: list[Accuracy]
    """Each size on its own. The highest of these is optimistic, as it is picked after the test."""
    recogniser: Accuracy | None
    """The row of `recognition` to use."""
    recommendation: list[str]
    notes: list[str]
    """What the figures were measured on."""

    def __repr__(self) -> str:
        return "\n".join(self.recommendation + self.notes)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, in which a setting is its method's keyword arguments."""
        sample = self.sample
        tables = ("storage", "recognition", "storage_curves", "recognition_curves")
        return {
            "images": sample.stack_count,
            "compared": len(sample.images),
            "copies": sample.copies,
            "scored": int(sample.scored.sum()),
            "folds": sample.fold_count,
            "recommendation": self.recommendation,
            "notes": self.notes,
        } | {name: list(map(_plain_row, getattr(self, name))) for name in tables}


def compare(
    images: Any,
    labels: Any = None,
    *,
    ratios: Iterable[float] = RATIOS,
    r: Iterable[int] = (),
    max_images: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare every method on a stack: by PSNR against stored numbers, and by accuracy.

    Args:
        images: a stack, in memory or lazy.
        labels: one for each image; by default the stack's own, if it has any.
        ratios: the compression ratios at which each method's best setting is wanted.
        r: the numbers of lines that E2DPCA joins. By default up to three that are quick to fit.
        max_images: the size of the random sample that stands for a larger stack. By default
            2,000, or fewer where that would be over 2²⁵ pixels.
        seed: of the sample and the folds.
    """
    ratios, joins = list(ratios), list(r)
    _check(ratios, joins, max_images, seed)
    targets = sorted(set(map(float, ratios)), reverse=True)
    sample = draw_sample(as_stack(images), labels, max_images, seed)
    meter = Meter(sample.images)
    meter.add(sample.images, sample.images)
    best = partial(best_storage, sample, data_range=meter.data_range)

    held_out = range(sample.fold_count if is_small(sample.images) else 1)
    trials = _each(partial(run, sample), _sliced_jobs(sample, held_out, min(targets), joins))
    glram_jobs = _glram_jobs(best(trials, targets), Scores(sample, trials), held_out)
    trials += _each(partial(run, sample), glram_jobs)

    storage = best(trials, targets)
    recognition, curves, features = _recognition(sample, trials)
    recogniser = features and advice.recogniser(features, recognition[-1])
    return Comparison(
        sample=sample,
        storage=storage,
        storage_curves=_distinct(best(trials, _curve_targets(sample, targets))),
        recognition=recognition,
        recognition_curves=curves,
        recogniser=recogniser,
        recommendation=advice.for_recognition(sample, recognition, features)
        + advice.for_storage(storage, targets),
        notes=advice.notes(sample, held_out, meter.data_range, seed),
    )


def _check(ratios: list[float], joins: list[int], max_images: int | None, seed: int) -> None:
    if not (ratios and all(isinstance(each, Real) and 1 <= each < math.inf for each in ratios)):
        raise ValueError(f"Give one or more compression ratios, each at least 1; got {ratios}.")
    if not all(isinstance(r, Integral) and r >= 1 for r in joins):
        raise ValueError(f"Each r must be a whole number, at least 1; got {joins}.")
    if not (max_images is None or (isinstance(max_images, Integral) and max_images >= 2)):
        raise ValueError(f"The sample must have at least 2 images; got {max_images!r}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"The seed must be a whole number from 0 up; got {seed!r}.")


def _each(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    return list(tracked(map_threads(function, items, THREADS), len(items)))


def _sliced_jobs(sample: Sample, held_out: range, ratio: float, joins: list[int]) -> list[Job]:
    labelled = bool(sample.scored.any())
    folds = range(sample.fold_count) if labelled else held_out
    fewest = min(len(sample.split(fold)[0]) for fold in folds)
    return [
        Job(setting, fold, rebuilds=fold in held_out, recognises=labelled)
        for setting in largest_settings(
            sample.images.shape, fewest, ratio, sorted(set(map(int, joins)))
        )
        for fold in (None, *folds)
    ]


def _glram_jobs(storage: list[Storage], scores: Scores, held_out: range) -> list[Job]:
    """GLRAM needs a fit for each size. It refines the eigenimages, so it takes their best sizes."""
    sizes = dict.fromkeys(row.setting.ranks for row in storage if row.method == "eigenimage")
    jobs = [Job(Setting("glram", ranks), fold) for ranks in sizes for fold in (None, *held_out)]
    for fold in scores.folds if scores.sample.scored.any() else ():
        setting = Setting("glram", scores.chosen("eigenimage", [fold]).ranks)
        jobs.append(Job(setting, fold, rebuilds=False, recognises=True))
    return jobs


def _recognition(
    sample: Sample, trials: list[Trial]
) -> tuple[list[Accuracy], list[Accuracy], Accuracy | None]:
    """The table, the curves, and the row that the training images pick for features."""
    if not sample.scored.any():
        return [], [], None
    scores = Scores(sample, trials)
    tried = {trial.job.setting.method for trial in trials}
    rows = {method: scores.nested(method) for method in METHODS if method in tried}
    sliced = [row.setting for row in rows.values() if row.setting and row.method != "glram"]
    raw, tuned = (
        _each(partial(by, sample), scores.folds) for by in (by_raw_pixels, by_self_tuning)
    )
    table = [
        scored(sample, raw, RAW, numbers=sample.images[0].size),
        *rows.values(),
        scored(sample, tuned, SELF_TUNED),
    ]
    curves = [point for setting in sliced for point in scores.curve(setting)]
    return table, curves, rows[scores.leanest(rows)]


def _curve_targets(sample: Sample, targets: list[float]) -> list[float]:
    """The targets, and two more for each doubling up to one number an image."""
    steps = range(int(2 * math.log2(sample.images[0].size / targets[-1])) + 1)
    return sorted({*targets, *(targets[-1] * 2 ** (step / 2) for step in steps)})


def _distinct(rows: list[Storage]) -> list[Storage]:
    return list({row.setting: row for row in rows}.values())


def _plain_row(row: Storage | Accuracy) -> dict[str, Any]:
    return row.as_row() | {"setting": row.setting and row.setting.recipe.parameters}
