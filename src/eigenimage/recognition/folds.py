"""Try a gallery on its own images: some labels as strangers, and some images as members."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from .search import Indices

FOLDS, FEWEST_FOLDS, FEW_LABELS = 10, 5, 16
"""With up to FEW_LABELS, each label is a fold."""
ENOUGH_LABELS = 2000
PROBES_A_FOLD = 200
"""These two bound the time that a large gallery's calibration takes."""
NEXT_LABELS = 3
"""A probe is judged beside so many labels after its nearest."""


class Matches(NamedTuple):
    """For each probe."""

    rows: Indices
    """(probes, k): the nearest image of each of the nearest labels."""
    distances: Floats
    """To those, allowing for what the space leaves out of the probe."""
    reach: Floats
    """The squared Euclidean distance to the first, which means the same in any size of gallery."""


class Answers(NamedTuple):
    """For each image that was held out."""

    own: Indices
    taken_for: Indices
    """These two are rows of the gallery at first, and then `renumbered` as labels."""
    distances: Floats
    reach: Floats

    def where(self, kept: np.ndarray) -> Answers:
        return Answers(*(each[kept] for each in self))

    def renumbered(self, numbers: Indices) -> Answers:
        return self._replace(own=numbers[self.own], taken_for=numbers[self.taken_for])

    def joined(self, other: Answers) -> Answers:
        """With as many distances as both have."""
        width = min(self.distances.shape[1], other.distances.shape[1])
        both = (each._replace(distances=each.distances[:, :width]) for each in (self, other))
        return Answers(*map(np.concat, zip(*both, strict=True)))


type Searcher = Callable[[Indices, Indices, int], Matches]
"""Given the rows of a smaller gallery and of probes, find each probe's k nearest labels."""


def no_answers() -> Answers:
    return Answers(np.empty(0, int), np.empty(0, int), np.empty((0, 1 + NEXT_LABELS)), np.empty(0))


def next_labels(labels: int) -> int:
    """As many as a fold has too, which lacks a label."""
    return int(np.clip(labels - 2, 0, NEXT_LABELS))


def turns_in_label(codes: Indices, keys: Floats | Indices) -> Indices:
    """Each image's place among those of its label, in the order of the keys."""
    sizes = np.bincount(codes)
    order = np.lexsort((keys, codes))
    turns = np.empty_like(codes)
    turns[order] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[order]]
    return turns


def hold_out(search: Searcher, codes: Indices) -> tuple[Answers, Answers]:
    """The answers for members and for strangers, each from a gallery without it."""
    rng = np.random.default_rng(0)
    labels = int(codes.max()) + 1
    sizes = np.bincount(codes)
    # Two labels in one fold are never compared, so few labels get a fold each.
    folds = max(labels, FEWEST_FOLDS) if labels <= FEW_LABELS else FOLDS
    most = np.clip(labels // folds, PROBES_A_FOLD, ENOUGH_LABELS)
    turns = turns_in_label(codes, rng.random(len(codes)))
    turns = np.where(
        sizes[codes] > 1,
        (turns + codes + 1) % np.where(sizes < FOLDS, folds, max(folds, FOLDS))[codes],
        -1,
    )
    k, results = 1 + next_labels(labels), []
    for fold in range(min(folds, math.ceil(folds * ENOUGH_LABELS / labels))):
        is_stranger = (codes % folds == fold) & (labels > 1)
        is_member = (turns == fold) & ~is_stranger
        known = np.flatnonzero(~is_stranger & ~is_member)
        probes = np.concat(
            [rng.permutation(np.flatnonzero(x))[:most] for x in (is_member, is_stranger)]
        )
        if len(probes):
            rows, distances, reach = search(known, probes, k)
            results.append((probes, known[rows[:, 0]], distances, reach, is_member[probes]))
    none = np.empty(0, int)
    *found, is_member = map(
        np.concat, zip(*results, (none, none, np.empty((0, k)), none, none > 0), strict=True)
    )
    return Answers(*found).where(is_member), Answers(*found).where(~is_member)
