"""How often each method names held-out images rightly, with settings chosen without them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..recognition.gallery import Gallery
from ..recognition.search import Indices, nearest
from .sample import Sample
from .settings import Setting
from .trials import Trial

RAW, SELF_TUNED = "raw pixels", "self-tuned"


@dataclass(frozen=True, eq=False)
class Accuracy:
    method: str
    setting: Setting | None
    """The best over all the training folds. Each fold was scored with its own best."""
    numbers: int | None
    accuracy: float
    """The share of the scored images that were named rightly while held out."""
    spread: float
    """The standard deviation of that share over the folds."""
    nearest: Indices = field(repr=False)
    """For each image of the sample, the training image that it was taken for."""
    right: NDArray[np.bool_] = field(repr=False)
    """For each scored image, whether that image has its label."""

    def as_row(self) -> dict[str, Any]:
        names = ("method", "setting", "numbers", "accuracy", "spread")
        return {name: getattr(self, name) for name in names}


class Scores:
    """What every setting answered in every fold."""

    def __init__(self, sample: Sample, trials: Iterable[Trial]) -> None:
        self.sample, self.folds = sample, sample.scored_folds
        self.neighbours: dict[int | None, dict[Setting, Indices]] = defaultdict(dict)
        self.hits: dict[int | None, Counter[Setting]] = defaultdict(Counter)
        for job, _, neighbours in trials:
            self.neighbours[job.fold] |= neighbours
            for setting, found in neighbours.items():
                right = (sample.codes[found] == sample.codes) & (sample.folds != job.fold)
                self.hits[job.fold][setting] = int(right.sum())

    def chosen(self, method: str, folds: Iterable[int]) -> Setting:
        """The setting under which most training images, left out in turn, find their label."""
        hits, shape = self._hits(folds), self.sample.images.shape
        own = (setting for setting in hits if setting.method == method)
        return max(own, key=lambda setting: (hits[setting], -setting.numbers(shape)))

    def nested(self, method: str) -> Accuracy:
        """A method's accuracy when each fold chooses its setting on its own training images."""
        found = [self.neighbours[fold][self.chosen(method, [fold])] for fold in self.folds]
        return self._of_setting(self.chosen(method, self.folds), found)

    def leanest(self, methods: Iterable[str]) -> str:
        """The method with the fewest numbers, of those within a standard error of the best."""
        hits, count = self._hits(self.folds), len(self.sample.images)
        settings = [self.chosen(method, self.folds) for method in methods]
        found = {setting: hits[setting] / (len(self.folds) - 1) for setting in settings}
        best = max(found.values())
        enough = best - math.sqrt(best * (1 - best / count))
        good = (setting for setting in settings if found[setting] >= enough)
        return min(good, key=lambda setting: setting.numbers(self.sample.images.shape)).method

    def _hits(self, folds: Iterable[int]) -> Counter[Setting]:
        hits = Counter[Setting]()
        for fold in folds:
            hits.update(self.hits[fold])
        return hits

    def curve(self, setting: Setting) -> list[Accuracy]:
        """The accuracy at each size of one setting's method, direction and r."""
        steps = [step for step in self.neighbours[0] if step.sliced(1, 1) == setting.sliced(1, 1)]
        return [
            self._of_setting(step, [self.neighbours[fold][step] for fold in self.folds])
            for step in steps
        ]

    def _of_setting(self, setting: Setting, found: list[Indices]) -> Accuracy:
        held_out = [each[self.sample.folds == fold] for fold, each in enumerate(found)]
        numbers = setting.numbers(self.sample.images.shape)
        return scored(self.sample, held_out, setting.method, setting, numbers)


def scored(
    sample: Sample,
    found: Iterable[Indices],
    method: str,
    setting: Setting | None = None,
    numbers: int | None = None,
) -> Accuracy:
    """Score the images that each fold's test images were taken for."""
    taken_for, codes = np.empty_like(sample.folds), sample.codes
    for fold, rows in enumerate(found):
        taken_for[sample.folds == fold] = rows
    right, folds = (codes[taken_for] == codes)[sample.scored], sample.folds[sample.scored]
    spread = float(np.std(np.bincount(folds, right) / np.bincount(folds), ddof=1))
    return Accuracy(method, setting, numbers, float(right.mean()), spread, taken_for, right)


def by_raw_pixels(sample: Sample, fold: int) -> Indices:
    training, test = sample.split(fold)
    rows: Indices = nearest(sample.images[training], sample.images[test]).indices[:, 0]
    return training[rows]


def by_self_tuning(sample: Sample, fold: int) -> Indices:
    training, test = sample.split(fold)
    gallery = Gallery.fit(sample.images[training], sample.codes[training])
    answers = gallery.identifying(sample.images[test], threshold=math.inf)
    return training[[answer.candidates[0].position for answer in answers]]
