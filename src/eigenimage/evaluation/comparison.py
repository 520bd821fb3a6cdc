"""Which method, at what size, for these images?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from ..core.door import as_images
from . import advice
from .accuracy import RAW, SELF_TUNED, Accuracy, Scores, by_raw_pixels, by_self_tuning, scored
from .sample import Sample, draw_samples
from .settings import METHODS
from .storage import Storage, best_storage, storage_curves
from .sweep import each, sweep
from .trials import Trial

RATIOS = (20.0, 10.0, 5.0)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    storage_sample: Sample
    recognition_sample: Sample
    """The same sample, unless the images are large: then more of them, shrunk."""
    storage: list[Storage]
    """Each method's best setting at each ratio asked for."""
    storage_curves: list[Storage]
    """The same at many more ratios."""
    recognition: list[Accuracy]
    """Raw pixels, each method and the self-tuned recogniser. Empty without usable labels."""
    recognition_curves: list[Accuracy]
    """Each size on its own. The highest of these is optimistic, as it is picked after the test."""
    recogniser: Accuracy | None
    """The row of `recognition` to recognise with."""
    features: Accuracy | None
    """The row to extract features with: the smallest that is about as good as the best."""
    recommendation: list[str]
    notes: list[str]
    """What the figures were measured on."""
    files: tuple[Path, ...] = ()
    """That the images were read from."""

    def __repr__(self) -> str:
        return "\n".join(self.recommendation + self.notes)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, in which a setting is its method's keyword arguments."""
        tables = ("storage", "recognition", "storage_curves", "recognition_curves")
        return {
            "images": self.storage_sample.stack_count,
            "rebuilt": len(self.storage_sample.images),
            "scored": int(self.recognition_sample.scored.sum()),
            "duplicates": self.recognition_sample.copies,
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
            2,000, or fewer where that would be over 2²⁴ pixels.
        seed: of the sample and the folds.
    """
    ratios, joins = list(ratios), list(r)
    _check(ratios, joins, max_images, seed)
    targets, joins = sorted(set(map(float, ratios)), reverse=True), list(map(int, joins))
    stack = as_images(images)
    rebuilt, named = draw_samples(stack, labels, max_images, seed)
    trials = {sample: sweep(sample, targets, joins) for sample in dict.fromkeys((rebuilt, named))}
    storage = best_storage(rebuilt, trials[rebuilt], targets)
    recognition, curves, features = _recognition(named, trials[named])
    return Comparison(
        storage_sample=rebuilt,
        recognition_sample=named,
        storage=storage,
        storage_curves=storage_curves(rebuilt, trials[rebuilt], targets),
        recognition=recognition,
        recognition_curves=curves,
        recogniser=features and advice.recogniser(features, recognition[-1]),
        features=features,
        recommendation=advice.for_recognition(named, recognition, features)
        + advice.for_storage(rebuilt, storage, targets),
        notes=advice.notes(rebuilt, named, seed) + advice.for_unknowns(named),
        files=stack.metadata.files,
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
    raw, tuned = (each(partial(by, sample), scores.folds) for by in (by_raw_pixels, by_self_tuning))
    table = [
        scored(sample, raw, RAW, numbers=sample.images[0].size),
        *rows.values(),
        scored(sample, tuned, SELF_TUNED),
    ]
    curves = [point for setting in sliced for point in scores.curve(setting)]
    return table, curves, rows[scores.leanest(rows)]


def _plain_row(row: Storage | Accuracy) -> dict[str, Any]:
    return row.as_row() | {"setting": row.setting and row.setting.recipe.parameters}
