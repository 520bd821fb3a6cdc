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
from ..recognition.labels import as_labels
from ..recognition.search import Indices

FOLDS = 5
FEWEST_IMAGES, MOST_IMAGES, MOST_PIXELS = 10, 2000, 2**24
"""The size of the sample, unless the caller gives one."""
WORKING_BYTES = 40
"""For each pixel of the sample, about what one fit and its measurement take."""
LONGEST_SIDE = 4096
LARGE_IMAGE, SHRUNK_IMAGE = 2**15, 2**14
"""In pixels. So few larger images fit in a sample that their accuracy would mean nothing."""
IMAGES_PER_LABEL = 8
"""A sample takes fewer labels rather than leave each with fewer images than about this."""
NEAR_COPY = 0.15
"""Of the usual distance within a label: what saving an image again as a JPEG may move it."""


@dataclass(frozen=True, eq=False)
class Sample:
    images: NDArray[Any]
    labels: NDArray[Any] | None
    names: list[str]
    """Each image's file name, or else its place in the stack."""
    positions: Indices
    """Each image's place in the stack."""
    folds: Indices
    """The fold in which each image is held out."""
    scored: NDArray[np.bool_]
    """Whether an image can be recognised, which takes another of its label, and another label."""
    stack_count: int
    stack_labels: int
    copies: int
    """The images that were drawn, but left out as copies of others."""
    is_shrunk: bool = False

    @property
    def is_partial(self) -> bool:
        return len(self.images) + self.copies < self.stack_count

    @property
    def scored_folds(self) -> range:
        return range(self.folds.max() + 1 if self.scored.any() else 0)

    @property
    def rebuilt_folds(self) -> list[int | None]:
        """Where PSNR is measured: None for the fit to all images, and then the held-out folds."""
        held_out = range(self.folds.max() + 1 if is_small(self.images.shape) else 1)
        return [] if self.is_shrunk else [None, *held_out]

    @cached_property
    def codes(self) -> Indices:
        return _codes(self.labels, len(self.images))

    @cached_property
    def data_range(self) -> float:
        return fixed_range(self.images.dtype) or float(self.images.max()) - float(self.images.min())

    def split(self, fold: int) -> tuple[Indices, Indices]:
        """The training and the test rows."""
        return np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)


def draw_samples(stack: Stack, labels: Any, limit: int | None, seed: int) -> tuple[Sample, Sample]:
    """The samples to rebuild and to recognise, which are one unless the images are large."""
    count, h, w = stack.shape[:3]
    if max(h, w) > LONGEST_SIDE:
        raise ValueError(
            f"These images are {size_text((h, w))}, and a comparison takes sides of up to "
            f"{LONGEST_SIDE}. Make them smaller, as --resize does."
        )
    if labels is None:
        labels = stack.labels
    if labels is not None and (labels := as_labels(labels)).shape != (count,):
        raise ValueError(f"Expected a label for each of {count} images, got {labels.shape}.")
    pixels = math.prod(stack.shape[1:])
    if pixels <= LARGE_IMAGE or not _codes(labels, count).any():
        sample = _sample(stack, labels, limit, seed)
        return sample, sample
    scale = math.sqrt(SHRUNK_IMAGE / pixels)
    shrunk = prepare(stack, Preparation(resize=(math.ceil(h * scale), math.ceil(w * scale))))
    to_recognise = replace(_sample(shrunk, labels, limit, seed), is_shrunk=True)
    return _sample(stack, None, limit, seed), to_recognise


def _sample(stack: Stack, labels: NDArray[Any] | None, limit: int | None, seed: int) -> Sample:
    count, names = stack.shape[0], stack.names
    limit = limit or min(max(images_in(MOST_PIXELS, stack.shape), FEWEST_IMAGES), MOST_IMAGES)
    codes = _codes(labels, count)
    drawn = _drawn(codes, limit, np.random.default_rng(seed))
    require_memory(
        WORKING_BYTES * len(drawn) * math.prod(stack.shape[1:]),
        f"Comparing {len(drawn):,} images of {size_text(stack.shape[1:])}",
        "Take fewer with --max-images, or smaller ones with --resize.",
    )
    images = smoothly_filled(stack)[drawn]
    kept = _distinct(images, codes[drawn] if codes.any() else None)
    if len(kept) < 2:
        raise ValueError(
            "A comparison needs two images that differ, but "
            + ("the stack has only one." if count == 1 else f"these {len(drawn):,} are all alike.")
        )
    positions = drawn[kept]
    folds, scored = _dealt(codes[positions], np.random.default_rng(seed))
    return Sample(
        images=images[kept],
        labels=None if labels is None else labels[positions],
        names=[names[at] if names else f"image {at}" for at in positions],
        positions=positions,
        folds=folds,
        scored=scored,
        stack_count=count,
        stack_labels=int(codes.max()) + 1,
        copies=len(drawn) - len(kept),
    )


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
    first: dict[bytes, int] = {}
    for row, image in enumerate(images):
        first.setdefault(sha256(image.tobytes()).digest(), row)
    rows = np.array(list(first.values()))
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


def _dealt(codes: Indices, rng: np.random.Generator) -> tuple[Indices, NDArray[np.bool_]]:
    """Deal each label's images round the folds, and say which of them can be scored."""
    sizes = np.bincount(codes)[codes]
    scored = (sizes > 1) & (sizes < len(codes))
    order = np.lexsort((rng.permutation(len(codes)), codes, ~scored))
    return order.argsort() % min(FOLDS, int(scored.sum()) or len(codes)), scored
