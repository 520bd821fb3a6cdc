"""The images that a comparison is made on: a bounded sample, without copies, dealt into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.blocks import prepare
from ..core.memory import require_memory
from ..core.missing import smoothly_filled
from ..core.preparation import Preparation
from ..core.quality import fixed_range
from ..core.sizes import images_in, is_small, size_text, spans
from ..core.stack import Stack
from ..recognition.labels import as_labels, one_for_each
from ..recognition.search import Indices
from .protocols import Protocol, Split

FOLDS = 5
FEWEST_IMAGES, MOST_IMAGES, MOST_PIXELS = 10, 2000, 2**24
"""The size of the sample, unless the caller gives one."""
WORKING_BYTES = 40
"""For each pixel of the sample, about what one fit and its measurement take."""
LARGE_IMAGE, SHRUNK_IMAGE = 2**15, 2**14
"""In pixels. So few larger images fit in a sample that their accuracy would mean nothing."""
IMAGES_PER_LABEL = 8
"""A sample takes fewer labels rather than leave each with fewer images than about this."""
NEAR_COPY = 0.15
"""Of the usual distance within a label: what saving an image again as a JPEG may move it."""


@dataclass(frozen=True, eq=False)
class Subset:
    images: NDArray[Any]
    labels: NDArray[Any] | None
    names: list[str]
    """Each image's file name, or else its place in the stack."""
    positions: Indices
    """Each image's place in the stack."""
    folds: list[Split]
    """On which reconstruction is measured. Empty if it is measured on another subset."""
    splits: list[Split]
    """On which recognition is measured. Empty without usable labels."""
    stack_count: int
    stack_labels: int
    copies: int
    """The images that were drawn, but left out as copies of others."""
    is_shrunk: bool = False

    @property
    def is_partial(self) -> bool:
        return len(self.images) + self.copies < self.stack_count

    @cached_property
    def main_splits(self) -> list[int]:
        """The numbers of the splits that the table is of: those with the largest k."""
        return self.splits_at(self.splits[-1].k) if self.splits else []

    def splits_at(self, k: int | None) -> list[int]:
        return [number for number, split in enumerate(self.splits) if split.k == k]

    @cached_property
    def tested(self) -> Indices:
        """The test images of the main splits, end to end."""
        return np.concat([np.empty(0, int), *(self.splits[x].test for x in self.main_splits)])

    @cached_property
    def codes(self) -> Indices:
        return _codes(self.labels, len(self.images))

    @cached_property
    def data_range(self) -> float:
        return fixed_range(self.images.dtype) or float(self.images.max()) - float(self.images.min())


def draw_subsets(stack: Stack, labels: Any, limit: int | None, seed: int) -> tuple[Subset, Subset]:
    """The images to rebuild and those to recognise, which are the same unless they are large."""
    count, h, w = stack.shape[:3]
    pixels = math.prod(stack.shape[1:])
    if pixels <= LARGE_IMAGE or not _codes(labels, count).any():
        subset = _subset(stack, labels, limit, seed)
        return subset, subset
    scale = math.sqrt(SHRUNK_IMAGE / pixels)
    shrunk = prepare(stack, Preparation(resize=(math.ceil(h * scale), math.ceil(w * scale))))
    to_recognise = replace(_subset(shrunk, labels, limit, seed), is_shrunk=True, folds=[])
    return _subset(stack, None, limit, seed), to_recognise


def whole_experiment(
    parts: list[Stack], labels: NDArray[Any], protocol: Protocol, seed: int
) -> Subset:
    """Every image of the stack, and of any test stack after it, split as the protocol says."""
    count = len(labels)
    splits = protocol.splits(labels, np.arange(count) >= len(parts[0]), seed)
    _require_room(count, parts[0], "Take fewer, or smaller ones with --resize.")
    names = [name for part in parts for name in _names(part, np.arange(len(part)))]
    images = np.concat([smoothly_filled(part)[:] for part in parts])
    labelled = len(np.unique(labels))
    return Subset(images, labels, names, np.arange(count), [], splits, count, labelled, copies=0)


def labels_of(stack: Stack, labels: Any) -> NDArray[Any] | None:
    """Those given, or else the stack's own."""
    return stack.labels if labels is None else one_for_each(as_labels(labels), len(stack))


def first_equals(images: NDArray[Any]) -> Indices:
    """For each image, the first one that equals it."""
    first: dict[bytes, int] = {}
    digests = (sha256(image.tobytes()).digest() for image in images)
    return np.array([first.setdefault(digest, row) for row, digest in enumerate(digests)])


def _subset(stack: Stack, labels: NDArray[Any] | None, limit: int | None, seed: int) -> Subset:
    count = len(stack)
    limit = limit or min(max(images_in(MOST_PIXELS, stack.shape), FEWEST_IMAGES), MOST_IMAGES)
    codes = _codes(labels, count)
    drawn = _drawn(codes, limit, np.random.default_rng(seed))
    _require_room(len(drawn), stack, "Take fewer with --max-images, or smaller ones with --resize.")
    images = smoothly_filled(stack)[drawn]
    kept = _distinct(images, codes[drawn] if codes.any() else None)
    if len(kept) < 2:
        raise ValueError(
            "A comparison needs two images that differ, but "
            + ("the stack has only one." if count == 1 else f"these {len(drawn):,} are all alike.")
        )
    positions = drawn[kept]
    folds, scored = _dealt(codes[positions], np.random.default_rng(seed))
    splits = [Split(training, test[scored[test]]) for training, test, _ in folds]
    return Subset(
        images=images[kept],
        labels=None if labels is None else labels[positions],
        names=_names(stack, positions),
        positions=positions,
        folds=folds if is_small((len(kept), *stack.shape[1:])) else folds[:1],
        splits=splits if scored.any() else [],
        stack_count=count,
        stack_labels=int(codes.max()) + 1,
        copies=len(drawn) - len(kept),
    )


def _require_room(count: int, stack: Stack, advice: str) -> None:
    what = f"Comparing {count:,} images of {size_text(stack.shape[1:])}"
    require_memory(WORKING_BYTES * count * math.prod(stack.shape[1:]), what, advice)


def _names(stack: Stack, positions: Indices) -> list[str]:
    return [stack.names[at] if stack.names else f"image {at}" for at in positions]


def _codes(labels: NDArray[Any] | None, count: int) -> Indices:
    return np.zeros(count, np.intp) if labels is None else np.unique_inverse(labels).inverse_indices


def _drawn(codes: Indices, limit: int, rng: np.random.Generator) -> Indices:
    """Up to `limit` places at random, from so few labels that each still has several images."""
    sizes = np.bincount(codes)
    order = rng.permutation(len(sizes))
    enough = int(np.searchsorted(sizes[order].cumsum(), limit)) + 1
    pool = np.flatnonzero(np.isin(codes, order[: max(enough, limit // IMAGES_PER_LABEL, 2)]))
    return np.sort(rng.choice(pool, min(limit, len(pool)), replace=False))


def _distinct(images: NDArray[Any], codes: Indices | None) -> Indices:
    """The first of each set of equal images, less any that nearly repeats one of its label."""
    rows = np.unique(first_equals(images))
    if codes is None:
        return rows
    labelled = (rows[codes[rows] == code] for code in np.unique(codes[rows]))
    return np.sort(np.concat([own[~_near_copies(images[own])] for own in labelled]))


def _near_copies(images: NDArray[Any]) -> NDArray[np.bool_]:
    count, flat = len(images), images.reshape(len(images), -1)
    copies = np.zeros(count, bool)
    if count < 3:  # a pair has no usual distance to be judged by
        return copies
    products = np.zeros((count, count))
    for span in spans(flat.shape[1], 2**22 // count):
        part = flat[:, span] - flat[0, span].astype(np.float64)
        products += part @ part.T
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    usual = np.quantile(squares[np.tri(count, k=-1, dtype=bool)], 0.75)  # even if most are copies
    for row, image in enumerate(flat):
        # Two dark or blank images are close without one being a copy of the other.
        contrast = image.var(dtype=np.float64) * image.size
        near = squares[row, :row] < NEAR_COPY**2 * min(usual, contrast)
        copies[row] = np.any(near & ~copies[:row])
    return copies


def _dealt(codes: Indices, rng: np.random.Generator) -> tuple[list[Split], NDArray[np.bool_]]:
    """Deal each label's images round the folds, and say which of them can be scored."""
    sizes = np.bincount(codes)[codes]
    scored = (sizes > 1) & (sizes < len(codes))
    order = np.lexsort((rng.permutation(len(codes)), codes, ~scored))
    dealt = order.argsort() % (count := min(FOLDS, int(scored.sum()) or len(codes)))
    folds = [Split(np.flatnonzero(dealt != x), np.flatnonzero(dealt == x)) for x in range(count)]
    return folds, scored
