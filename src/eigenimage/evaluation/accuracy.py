"""How often each method names held-out images rightly, with settings chosen without them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..recognition.search import Indices
from .settings import Setting
from .slices import Outcome
from .subset import Subset


@dataclass(frozen=True, eq=False)
class Accuracy:
    method: str
    setting: Setting | None
    """The best over all the splits' training images. Each split was scored with its own best."""
    numbers: int | None
    accuracy: float
    """The share of the test images that were named rightly."""
    spread: float | None
    """The standard deviation of that share over the splits, if there are several."""
    nearest: Indices = field(repr=False)
    """For each test image of each split, the training image that it was taken for."""
    right: NDArray[np.bool_] = field(repr=False)
    """Whether that image has its label."""
    k: int | None = None
    """The training images of each label, where the protocol counts them."""
    fit_seconds: float | None = None
    recognition_seconds: float | None = None
    """These two are of one split, and only in the table."""

    def as_row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if np.ndim(value) == 0}


def scored(
    subset: Subset,
    splits: Sequence[int],
    neighbours: Iterable[Indices],
    method: str,
    setting: Setting | None = None,
    numbers: int | None = None,
) -> Accuracy:
    """Score the images that each split's test images were taken for."""
    codes, nearest = subset.codes, list(neighbours)
    right = [
        codes[rows] == codes[subset.splits[x].test] for x, rows in zip(splits, nearest, strict=True)
    ]
    spread = float(np.std([each.mean() for each in right], ddof=1)) if len(right) > 1 else None
    pooled, k = np.concat(right), subset.splits[splits[0]].k
    return Accuracy(
        method, setting, numbers, float(pooled.mean()), spread, np.concat(nearest), pooled, k
    )


class Scores:
    """What every setting that was swept answered in every split."""

    def __init__(self, subset: Subset, outcomes: Iterable[Outcome]) -> None:
        self._subset, self._shape = subset, subset.images.shape
        self._neighbours: dict[int | None, dict[Setting, Indices]] = defaultdict(dict)
        self._left_out: dict[int | None, dict[Setting, float]] = defaultdict(dict)
        for job, _, neighbours, left_out_accuracy in outcomes:
            self._neighbours[job.split] |= neighbours
            self._left_out[job.split] |= left_out_accuracy

    def methods(self, splits: Sequence[int]) -> set[str]:
        return {setting.method for setting in self._neighbours[splits[0]]}

    def chosen(self, method: str, splits: Sequence[int]) -> Setting:
        """The setting under which most training images, left out in turn, find their label.

        Of equals it is the smallest. With one image a label none can, and it is the largest.
        """
        own = {x for split in splits for x in self._left_out[split] if x.method == method}
        rates = {setting: self._training_accuracy(setting, splits) for setting in own}
        thrift = -1 if any(rates.values()) else 1
        return max(own, key=lambda x: (rates[x], thrift * x.numbers(self._shape), str(x)))

    def nested(self, method: str, splits: Sequence[int]) -> Accuracy:
        """A method's accuracy when each split chooses its setting on its own training images."""
        neighbours = [self._neighbours[split][self.chosen(method, [split])] for split in splits]
        return self._of_setting(self.chosen(method, splits), splits, neighbours)

    def leanest(self, rows: Sequence[Accuracy], splits: Sequence[int]) -> Accuracy:
        """The row with the fewest numbers, of those within a standard error of the best."""
        rates = [self._training_accuracy(row.setting, splits) for row in rows if row.setting]
        count = len(np.unique(np.concat([self._subset.splits[x].training for x in splits])))
        enough = (best := max(rates)) - math.sqrt(best * (1 - best) / count)
        good = (row for row, rate in zip(rows, rates, strict=True) if rate >= enough)
        return min(good, key=lambda row: row.numbers or 0)

    def curves(self, splits: Sequence[int]) -> list[Accuracy]:
        """Every setting on its own. GLRAM has none, as each split gives it other ranks."""
        return [
            self._of_setting(step, splits, [self._neighbours[split][step] for split in splits])
            for step in self._neighbours[splits[0]]
            if step.method != "glram"
        ]

    def _training_accuracy(self, setting: Setting, splits: Sequence[int]) -> float:
        total = sum(self._left_out[split].get(setting, 0) for split in splits)
        return round(total / len(splits), 12)  # so that equal counts tie

    def _of_setting(
        self, setting: Setting, splits: Sequence[int], neighbours: list[Indices]
    ) -> Accuracy:
        numbers = setting.numbers(self._shape)
        return scored(self._subset, splits, neighbours, setting.method, setting, numbers)
