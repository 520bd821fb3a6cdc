"""Held-out answers for a method that fits its own images more closely than it does new ones.

LDA gathers each label's training images into almost one point. A gallery that judged itself by them
would expect far too much of a member's new image. So the method is fitted again for each fold.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.blocks import chosen
from ..core.stack import Stack
from .folds import Answers, Matches, hold_out, no_answers
from .search import Indices
from .spaces import Space, plain_matches

type SpaceLearner = Callable[[Stack, NDArray[Any]], Space]
"""Fits a method to images and their labels."""


class Refits:
    """Made on first use, since `predict` has no need of them. Only until then are images held."""

    def __init__(self, fitted: int, find: Callable[[], tuple[Answers, Answers]]) -> None:
        self.fitted, self._find = fitted, find
        """The gallery's first rows, to which the method was fitted."""

    @classmethod
    def of(cls, learn: SpaceLearner, stack: Stack, labels: NDArray[Any]) -> Refits:
        if stack.source.is_resident:  # its owner may change it meanwhile
            stack = chosen(stack, np.arange(len(stack)))
        codes = np.unique(labels, return_inverse=True)[1]
        search = partial(_search, learn, stack, labels, codes)
        return cls(len(stack), partial(hold_out, search, codes))

    @cached_property
    def answers(self) -> tuple[Answers, Answers]:
        """For members, and for strangers."""
        try:
            answers = self._find()
        except ValueError:  # it cannot be fitted to fewer images, so nothing is known of new ones
            answers = (no_answers(),) * 2
        del self._find
        return answers

    def keeping(self, rows: Indices) -> Refits:
        """For a gallery of only these rows."""
        members, strangers = (
            each.where(np.isin(each.own, rows) & np.isin(each.taken_for, rows)).renumbered(
                np.searchsorted(rows, np.arange(self.fitted))
            )
            for each in self.answers
        )
        return Refits(int(np.sum(rows < self.fitted)), lambda: (members, strangers))

    def __getstate__(self) -> dict[str, Any]:
        return {"fitted": self.fitted, "answers": self.answers}


def _search(
    learn: SpaceLearner,
    stack: Stack,
    labels: NDArray[Any],
    codes: Indices,
    known: Indices,
    probes: Indices,
    k: int,
) -> Matches:
    space = learn(chosen(stack, known), labels[known])
    return plain_matches(space.points(stack), codes, space.distance, known, probes, k)
