"""The settings that a comparison tries, and what each of them stores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.fold import Fold
from ..core.principal import EXACT_SIDE
from ..core.recipe import Recipe
from ..core.sizes import size_text

METHODS = ("eigenimage", "2dpca", "eigenfaces", "e2dpca", "glram", "twostage")
"""Simplest first, which is how near ties are settled."""
RECOGNITION_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)
EVERY_RANK = (*range(1, 41), 48, 64, 96, 128)
EVERY_R = range(2, 25)
"""These two cover the settings in the tables of the E2DPCA paper."""
QUICK_SIDE = 768
"""An r with more lines than this, and longer ones, takes as long as all the other methods."""
type Shape = tuple[int, ...]
"""Of a stack: (n, h, w) or (n, h, w, c)."""


@dataclass(frozen=True)
class Setting:
    """A method at one size. It also stands for the smaller ones that are slices of its basis."""

    method: str
    ranks: tuple[int, ...]
    direction: str | None = None
    r: int | None = None

    def __str__(self) -> str:
        parts = (size_text(self.ranks), self.direction, self.r and f"r = {self.r}")
        return ", ".join(part for part in parts if part)

    @property
    def recipe(self) -> Recipe:
        ranks = self.ranks if len(self.ranks) > 1 else self.ranks[0]
        given = {"n_components": ranks, "direction": self.direction, "r": self.r}
        return Recipe(self.method, {name: value for name, value in given.items() if value})

    @property
    def options(self) -> str:
        """As `eigenimage fit` takes it."""
        ranks = "x".join(map(str, self.ranks))
        given = {"method": self.method, "components": ranks, "direction": self.direction}
        return " ".join(f"--{name} {v}" for name, v in (given | {"r": self.r}).items() if v)

    @property
    def grid(self) -> tuple[int, int]:
        """The slices form a table of this shape. Only two-sided bases give it several rows."""
        return (self.ranks[0] if len(self.ranks) == 2 else 1), self.ranks[-1]

    def sliced(self, p: Any, q: Any) -> Setting:
        """The setting in row p and column q of that table, counted from 1."""
        return replace(self, ranks=(p, q) if len(self.ranks) == 2 else (*self.ranks[:-1], q))

    def lines(self, shape: Shape) -> tuple[int, int]:
        """The number and the length of the vectors that a one-sided method makes of an image."""
        if self.method == "eigenfaces":
            return 1, math.prod(shape[1:])
        count, length = Fold(self.r or 1, self.direction or "rows").lines(*shape[1:3])
        return count * math.prod(shape[3:]), length

    def numbers(self, shape: Shape) -> Any:
        """The coefficients of one image. Ranks that are arrays give an array."""
        copies = self.lines(shape)[0] if len(self.ranks) == 1 else math.prod(shape[3:])
        return copies * math.prod(self.grid)

    def ratio(self, shape: Shape) -> Any:
        """`Basis.compression_ratio`, before there is a basis."""
        if len(self.ranks) == 1:
            entries = self.lines(shape)[1] * self.ranks[0]
        else:
            p, q, *second = self.ranks
            entries = shape[1] * p + shape[2] * q + p * q * sum(second)
        return math.prod(shape) / (shape[0] * self.numbers(shape) + entries)

    def recognition_steps(self, shape: Shape, ranks: Sequence[int]) -> list[Setting]:
        """Growing slices to recognise by. Far more numbers would only repeat the raw pixels."""
        if self.method == "glram":  # its slices are not what a smaller fit would give
            return [self]
        p, q = self.grid
        steps = list(dict.fromkeys(self.sliced(min(k, p), min(k, q)) for k in ranks))
        most = max(math.prod(shape[1:]) // 8, 256)
        return [step for step in steps if step.numbers(shape) <= most] or steps[:1]


class Scope(NamedTuple):
    """What to sweep."""

    methods: Sequence[str]
    joins: Sequence[int]
    """The r of E2DPCA, or none for a few quick ones."""
    ranks: Sequence[int] = RECOGNITION_RANKS
    every_r: bool = False
    """Whether, with no `joins`, to add each of `EVERY_R` that has an exact and quick fit."""


def largest_settings(shape: Shape, training: int, ratio: float, scope: Scope) -> Iterator[Setting]:
    """One setting for each fit: large enough to be sliced to `ratio`, and to recognise by."""
    if {"eigenimage", "glram"} & {*scope.methods}:
        yield Setting("eigenimage", shape[1:3])
    for setting in _one_sided(shape, training, scope):
        if setting.method in scope.methods:
            ranks = np.arange(1, setting.ranks[-1] + 1)
            to_store = int(np.sum(setting.sliced(1, ranks).ratio(shape) >= ratio))
            to_recognise = setting.recognition_steps(shape, scope.ranks)[-1].ranks[-1]
            yield setting.sliced(1, max(to_store, to_recognise))


def _one_sided(shape: Shape, training: int, scope: Scope) -> Iterator[Setting]:
    """The methods whose last step is one PCA, each at the most components that it can give."""
    (h, w), planes = shape[1:3], training * math.prod(shape[3:])
    yield Setting("eigenfaces", (min(training, math.prod(shape[1:])),))
    for direction, side, other in (("rows", h, w), ("columns", w, h)):
        most = {r: min(planes * math.ceil(side / r), r * other) for r in range(1, side + 1)}
        yield Setting("2dpca", (most[1],), direction)
        more = [r for r in EVERY_R if scope.every_r and r < side and most[r] <= EXACT_SIDE]
        for r in sorted({min(r, side) for r in scope.joins} or {*_quick_joins(side, most), *more}):
            yield Setting("e2dpca", (most[r],), direction, r)
    for p, q in dict.fromkeys((math.ceil(h / part), math.ceil(w / part)) for part in (2, 3, 4)):
        yield Setting("twostage", (p, q, min(planes, p * q)))


def _quick_joins(side: int, most: dict[int, int]) -> list[int]:
    """Up to three r, spread between 2DPCA's and PCA's, of those that need the least padding."""
    tidy = sorted({math.ceil(side / lines) for lines in range(2, side)})
    quick = np.array([r for r in tidy if most[r] <= QUICK_SIDE])
    aims = side ** np.array([[0.25], [0.5], [0.75]])
    return sorted(set(quick[abs(np.log(quick / aims)).argmin(1)].tolist())) if quick.size else []
