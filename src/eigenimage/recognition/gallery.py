"""Enrolled images, and who a probe is among them. Changing a gallery gives a new one."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.basis import Basis
from ..core.blocks import part_of, prepare
from ..core.door import as_stack
from ..core.missing import all_present
from ..core.preparation import Preparation
from ..core.sizes import size_text, spans
from ..core.stack import Stack
from .distances import Distance, check_distance
from .labels import as_labels, joined_labels
from .search import Index, Indices
from .spaces import (
    Descriptions,
    MethodSpace,
    Placed,
    Space,
    TunedSpace,
    squared_lengths,
    widened,
)
from .threshold import DEFAULT_RATE, FEWEST_IMAGES, FEWEST_LABELS, calibrate, check_rate

TOO_SMALL = (
    f"This gallery is too small to tell strangers from members: that takes {FEWEST_LABELS} labels "
    f"and {FEWEST_IMAGES} images. Until then only copies of enrolled images are named. "
    "Enroll more, or give a threshold (inf always names the nearest)."
)
PROBES_AT_ONCE = 4096
COPY_COSINE = 1e-4
"""Rounding leaves an image at less than this cosine distance from itself."""


class Candidate(NamedTuple):
    """A label, and its image that is nearest to the probe."""

    label: Any
    distance: float
    name: str | None
    """The image's file name, if it had one."""
    position: int
    """The image's place in the gallery."""


class Identification(NamedTuple):
    """Who a probe is."""

    label: Any
    """None if the probe is unknown."""
    distance: float
    """To the nearest enrolled image."""
    name: str | None
    """Of that image."""
    candidates: list[Candidate]
    """The nearest labels, nearest first, whether or not the probe is known."""


@dataclass(frozen=True, eq=False)
class Gallery:
    space: Space
    descriptions: Descriptions
    labels: NDArray[Any]
    names: list[str | None]
    image_shape: tuple[int, ...]
    preparation: Preparation
    false_accept_rate: float
    estimator: dict[str, Any] = field(default_factory=dict)
    """What only a scikit-learn estimator needs to know."""

    def __post_init__(self) -> None:
        check_rate(self.false_accept_rate)

    @classmethod
    def fit(
        cls,
        images: Any,
        labels: Any = None,
        *,
        basis: Basis | None = None,
        distance: Distance = "euclidean",
        false_accept_rate: float = DEFAULT_RATE,
    ) -> Self:
        """Compare by `distance` on a basis, or with none tune on these images."""
        check_distance(distance)
        stack = all_present(as_stack(images))
        labels, names = _labels_and_names(stack, labels)
        kind = MethodSpace(basis.without_history(), distance) if basis else TunedSpace
        descriptions = kind.describe(stack)
        space = kind.refitted(descriptions, _codes(labels))
        preparation = stack.metadata.preparation
        shape = tuple(stack.shape[1:])
        return cls(space, descriptions, labels, names, shape, preparation, false_accept_rate)

    def enrolled(self, images: Any, labels: Any = None) -> Self:
        """This gallery with more images, of new labels or known ones."""
        stack = self._prepared(images)
        labels, names = _labels_and_names(stack, labels)
        labels = joined_labels(self.labels, labels)
        new = self.space.describe(stack)
        both = {name: np.concatenate([old, new[name]]) for name, old in self.descriptions.items()}
        return self._holding(both, labels, self.names + names)

    def without(self, *labels: Any) -> Self:
        """This gallery with nothing left of the images of these labels."""
        enrolled = self.labels.tolist()
        for label in labels:
            if np.ndim(label):
                raise ValueError("Give each label as an argument of its own: remove(*labels).")
            if label not in enrolled:
                alike = get_close_matches(str(label), set(map(str, enrolled)), 1)
                hint = next((f" Did you mean {x!r}?" for x in enrolled if str(x) in alike), "")
                raise ValueError(f"The gallery has no label {label!r}.{hint}")
        kept = np.flatnonzero([label not in labels for label in enrolled])
        if not kept.size:
            raise ValueError("That would leave the gallery empty. Delete it instead.")
        space, descriptions = self.space.keeping(self.descriptions, kept)
        names = [self.names[row] for row in kept]
        return replace(self, space=space)._holding(descriptions, self.labels[kept], names)

    def predict(self, images: Any) -> NDArray[Any]:
        """The label of each probe's nearest image."""
        stack = self._prepared(images)
        points = (stack.executor.place(self.space.points(part)) for part in _in_parts(stack))
        return self.labels.take(np.concat([self._index.search(x).indices[:, 0] for x in points]))

    def identifying(
        self, images: Any, k: int = 1, threshold: float | None = None
    ) -> Iterator[Identification]:
        """Name each probe that is within the threshold, and list its k nearest labels."""
        if not (isinstance(k, Integral) and k >= 1):
            raise ValueError(f"k must be a whole number, at least 1, not {k!r}.")
        if threshold is None:
            threshold = self.threshold or self._copy_distance
        elif not (isinstance(threshold, Real) and threshold >= 0):
            raise ValueError(f"The threshold must be a distance, at least 0, not {threshold!r}.")
        parts = _in_parts(self._prepared(images))
        return chain.from_iterable(self._identified(part, k, threshold) for part in parts)

    def _identified(self, stack: Stack, k: int, threshold: float) -> list[Identification]:
        probes = self.space.place(self.space.describe(stack))
        k = min(k, int(self.codes.max()) + 1)
        rows, distances = self._index.search(stack.executor.place(probes.points), k, self.codes)
        beyond = np.maximum(probes.outside - self.placed.outside.max(), 0)
        judged = widened(distances, probes.points, beyond, self.space.distance)
        # With a method, the distances shown are the textbook's.
        shown = judged if isinstance(self.space, TunedSpace) else distances
        return list(map(self._identification, rows, shown, judged[:, 0] <= threshold))

    @property
    def summary(self) -> dict[str, Any]:
        preparation = {name: value for name, value in asdict(self.preparation).items() if value}
        return {
            "images": len(self.labels),
            "labels": int(self.codes.max()) + 1,
            "image_shape": self.image_shape,
            **preparation,
            "distance": self.space.distance,
            "false_accept_rate": self.false_accept_rate,
            "threshold": self.threshold,
        }

    @cached_property
    def threshold(self) -> float | None:
        """The distance for the false-accept rate, or None if the gallery is too small to tell."""
        trial = self.space.trial(self.descriptions, self.codes)
        return calibrate(trial, self.codes, self.false_accept_rate, self._copy_distance)

    @cached_property
    def placed(self) -> Placed:
        return self.space.place(self.descriptions)

    @cached_property
    def codes(self) -> Indices:
        """Each image's label, numbered from 0."""
        return _codes(self.labels)

    @cached_property
    def _index(self) -> Index:
        return Index(self.placed.points, self.space.distance)

    @cached_property
    def _copy_distance(self) -> float:
        if self.space.distance == "cosine":
            return COPY_COSINE
        return math.sqrt(2 * COPY_COSINE * np.median(squared_lengths(self.placed.points)))

    def _identification(self, rows: Indices, distances: Any, known: bool) -> Identification:
        candidates = [
            Candidate(self.labels[row].item(), distance, self.names[row], row)
            for row, distance in zip(rows.tolist(), distances.tolist(), strict=True)
        ]
        label, distance, name, _ = candidates[0]
        return Identification(label if known else None, distance, name, candidates)

    def _holding(
        self, descriptions: Descriptions, labels: NDArray[Any], names: list[str | None]
    ) -> Self:
        space = self.space.refitted(descriptions, _codes(labels))
        return replace(self, space=space, descriptions=descriptions, labels=labels, names=names)

    def _prepared(self, images: Any) -> Stack:
        stack = prepare(all_present(as_stack(images)), self.preparation)
        if tuple(stack.shape[1:]) != self.image_shape:
            raise ValueError(
                f"These images are {size_text(stack.shape[1:])}, "
                f"but the gallery's are {size_text(self.image_shape)}. "
                "Bring them to that shape, for instance with --resize or --grey."
            )
        return stack


def _labels_and_names(stack: Stack, labels: Any) -> tuple[NDArray[Any], list[str | None]]:
    if labels is None and stack.labels is None:
        raise ValueError(
            "These images have no labels. Give them (--labels, or --label for all), "
            "or keep each label's images in a subfolder."
        )
    labels, count = as_labels(stack.labels if labels is None else labels), len(stack)
    if labels.shape != (count,):
        raise ValueError(f"Expected a label for each of {count} images, got {labels.shape}.")
    return labels, [*stack.names] if stack.names else [None] * count


def _in_parts(stack: Stack) -> list[Stack]:
    """So that memory does not grow with the number of probes."""
    return [part_of(stack, span) for span in spans(len(stack), PROBES_AT_ONCE)]


def _codes(labels: NDArray[Any]) -> Indices:
    return np.unique(labels, return_inverse=True)[1]
