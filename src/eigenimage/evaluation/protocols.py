"""Which images train and which are tested, in the ways that the literature uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..recognition.folds import turns_in_label
from ..recognition.search import Indices

REPEATS = 10
MOST_SPLITS = 10_000


class Split(NamedTuple):
    training: Indices
    test: Indices
    k: int | None = None
    """The training images of each label, where the protocol counts them."""


@dataclass(frozen=True)
class Protocol:
    """At most one of the first four is given. With none, `compare` deals its own folds."""

    train_first: Any = None
    train_per_label: Any = None
    cv: Any = None
    has_test_stack: bool = False
    repeats: int | None = None
    groups: Any = None

    def __post_init__(self) -> None:
        if self._given > 1:
            raise ValueError(
                "Choose one protocol: the first k of each label, k random ones, a test stack or cv."
            )
        if self.repeats is not None and self.train_per_label is None:
            raise ValueError("Repeats are of random draws. Give --train-per-label too.")
        if self.groups is not None and self.cv is None:
            raise ValueError("groups are for a splitter. Give cv too, such as GroupKFold().")
        if not all(isinstance(x, Integral) and x >= 1 for x in (*self.sizes, self.draws)):
            raise ValueError(
                "The training images of a label, and the repeats, must be whole numbers from 1 up; "
                f"got {self.sizes} and {self.draws!r}."
            )
        if self.draws * len(self.sizes) > MOST_SPLITS:
            raise ValueError(f"That makes more splits than the limit of {MOST_SPLITS:,}.")

    def __bool__(self) -> bool:
        return self._given > 0

    def __str__(self) -> str:
        sizes = " or ".join(", ".join(map(str, self.sizes)).rsplit(", ", 1))
        if self.train_first is not None:
            return f"the first {sizes} of each label train, and the others are tested"
        if self.train_per_label is not None:
            return (
                f"{sizes} of each label, drawn {self.draws} time(s), train; the others are tested"
            )
        if self.has_test_stack:
            return "the stack trains, and the test stack is tested"
        return f"they are split by {self.cv if hasattr(self.cv, 'split') else 'cv'}"

    @property
    def sizes(self) -> list[int]:
        """Each k, rising."""
        given = self.train_per_label if self.train_first is None else self.train_first
        return [] if given is None else sorted(set(given) if np.iterable(given) else [given])

    @property
    def draws(self) -> int:
        usual = 1 if self.train_per_label is None else REPEATS
        return usual if self.repeats is None else self.repeats

    def splits(self, labels: NDArray[Any], is_test: NDArray[np.bool_], seed: int) -> list[Split]:
        if self.has_test_stack:
            splits = [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
        elif self.cv is not None:
            splits = list(self._by_splitter(labels))
        else:
            rng = np.random.default_rng(seed)
            codes = np.unique_inverse(labels).inverse_indices
            is_random = self.train_first is None
            shuffle = rng.permutation if is_random else np.arange
            turns = [turns_in_label(codes, shuffle(len(codes))) for _ in range(self.draws)]
            splits = [
                Split(np.flatnonzero(turn < k), np.flatnonzero(turn >= k), int(k))
                for k in self.sizes
                for turn in turns
            ]
        _check(splits, labels)
        return splits

    @property
    def _given(self) -> int:
        others = (self.train_first, self.train_per_label, self.cv)
        return self.has_test_stack + sum(each is not None for each in others)

    def _by_splitter(self, labels: NDArray[Any]) -> Iterable[Split]:
        from sklearn.model_selection import check_cv

        rows = np.arange(len(labels))
        pairs = check_cv(self.cv, labels, classifier=True).split(rows[:, None], labels, self.groups)
        for count, (training, test) in enumerate(pairs):
            if count == MOST_SPLITS:
                raise ValueError(f"cv makes more splits than the limit of {MOST_SPLITS:,}.")
            yield Split(np.unique(rows[training]), np.unique(rows[test]))


def _check(splits: list[Split], labels: NDArray[Any]) -> None:
    if not splits:
        raise ValueError("The protocol gives no split into training and test images.")
    for training, test, k in splits:
        if not len(test):
            cause = f"No label has more than {k} images, so" if k else "In one split,"
            raise ValueError(f"{cause} none is left to test.")
        if np.isin(test, training).any():
            raise ValueError("cv tests images that it also trains on, which would always be right.")
        if len(np.unique(labels[training])) < 2:
            raise ValueError("The training images must have at least two labels.")
    if not any(np.isin(labels[test], labels[training]).any() for training, test, _ in splits):
        raise ValueError(
            f"No test image has a label that was trained on: those are such as "
            f"{labels[splits[0].training[0]].item()!r}, and these such as "
            f"{labels[splits[0].test[0]].item()!r}."
        )
