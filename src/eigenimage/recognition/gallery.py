"""Enrolled images, and who a probe is among them. Changing a gallery gives a new one."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.blocks import part_of, prepare
from ..core.conversion import as_samples
from ..core.missing import all_present
from ..core.preparation import Preparation
from ..core.sizes import size_text, spans
from ..core.stack import Stack
from .calibration import DEFAULT_RATE, Calibration, calibrate, check_rate
from .folds import Answers, hold_out, next_labels
from .labels import as_labels, joined_labels, one_for_each
from .refits import Refits
from .search import Index, Indices
from .spaces import Descriptions, Placed, Space, TunedSpace, match, squared_lengths
from .upkeep import check_depth, row_of, rows_of, spelling_clashes

TOO_SMALL = (
    "This gallery is too small to tell strangers from members: that takes three different images "
    "of a label, or 20 labels. Until then only copies of enrolled images are named. "
    "Enroll more, or give a threshold (inf always names the nearest)."
)
PROBES_AT_ONCE = 4096
"""Their descriptors take some 20 MB."""
COPY_COSINE = 1e-4
"""Rounding leaves an image at less than this cosine distance from itself."""
COPY_SHARE = 1e-5
"""And changes what is kept of it by less than this share of the range."""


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
    refits: Refits | None = None
    left_out: list[str] = field(default_factory=list)
    """What the last change did not enroll, and why."""

    def __post_init__(self) -> None:
        check_rate(self.false_accept_rate)

    @classmethod
    def fit(
        cls,
        images: Any,
        labels: Any = None,
        *,
        space: Space | None = None,
        false_accept_rate: float = DEFAULT_RATE,
    ) -> Self:
        """Compare in this space, or with none tune on these images."""
        stack = all_present(as_samples(images))
        labels, names = _labels_and_names(stack, labels)
        kind = space or TunedSpace
        descriptions = kind.describe(stack)
        space = kind.refitted(descriptions, _codes(labels))
        preparation = stack.metadata.preparation
        shape = tuple(stack.shape[1:])
        return cls(space, descriptions, labels, names, shape, preparation, false_accept_rate)

    def enrolled(self, images: Any, labels: Any = None) -> Self:
        """This gallery with more images, of new labels or known ones. Copies are left out."""
        stack = self._prepared(images)
        labels, names = _labels_and_names(stack, labels)
        labels = joined_labels(self.labels, labels)
        new = self.space.describe(stack)
        originals, count = self._originals(new), len(self.labels)
        is_new, is_copy = originals < 0, originals >= 0
        pairs = Counter(
            zip(labels[count:][is_copy].tolist(), labels[originals[is_copy]].tolist(), strict=True)
        )
        left_out = [
            f"{copies:,} image(s) given as {given!r} were left out: they are enrolled already"
            + ("." if given == known else f", as {known!r}. To change a label, use `rename`.")
            for (given, known), copies in pairs.items()
        ]
        if not is_new.any():
            return self._unchanged(left_out=left_out)
        both = {key: np.concat([old, new[key][is_new]]) for key, old in self.descriptions.items()}
        labels = np.concat([labels[:count], labels[count:][is_new]])
        grown = self._holding(both, labels, self.names + list(compress(names, is_new)))
        return replace(grown, left_out=left_out)

    def without(self, *labels: Any, images: Iterable[int | str] = ()) -> Self:
        """This gallery with nothing left of these labels, nor of these images, by place or name."""
        is_kept = np.ones(len(self.labels), bool)
        for label in labels:
            is_kept &= ~rows_of(label, self.labels)
        is_kept[[row_of(image, self.names) for image in images]] = False
        if not is_kept.any():
            raise ValueError("That would leave the gallery empty. Delete it instead.")
        rows = np.flatnonzero(is_kept)
        space, descriptions = self.space.keeping(self.descriptions, rows)
        smaller = replace(self, space=space, refits=self.refits and self.refits.keeping(rows))
        return smaller._holding(
            descriptions, self.labels[rows], list(compress(self.names, is_kept))
        )

    def renamed(self, old: Any, new: Any) -> Self:
        """This gallery with a label changed, or merged into one that it has."""
        rows = rows_of(old, self.labels)
        labels = joined_labels(self.labels, as_labels([new]))
        return self._holding(self.descriptions, np.where(rows, labels[-1], labels[:-1]), self.names)

    def at_rate(self, rate: float) -> Self:
        return replace(self, false_accept_rate=rate, left_out=[])

    def points(self, images: Any) -> NDArray[Any]:
        place = self.space.exact_points if isinstance(self.space, TunedSpace) else self.space.points
        return np.concat([place(part) for part in _in_parts(self._prepared(images))])

    def label_distances(self, images: Any) -> Floats:
        """From each probe to the nearest image of each label, the labels in sorted order."""
        rows, distances = self._index.search(self.points(images), len(self.counts), self.codes)
        return np.take_along_axis(distances, self.codes[rows].argsort(axis=1), axis=1)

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
        if not (threshold is None or (isinstance(threshold, Real) and threshold >= 0)):
            raise ValueError(f"The threshold must be a distance, at least 0, not {threshold!r}.")
        parts = _in_parts(self._prepared(images))
        return chain.from_iterable(self._identified(part, k, threshold) for part in parts)

    def _identified(self, stack: Stack, k: int, threshold: float | None) -> list[Identification]:
        probes = self.space.place(self.space.describe(stack))
        labels = len(self.counts)
        judged = 1 + next_labels(labels) * (threshold is None)
        beyond = np.maximum(probes.outside - self.placed.outside.max(), 0)
        points = stack.executor.place(probes.points)
        matches, plain = match(self._index, self.codes, points, beyond, max(min(k, labels), judged))
        is_known = matches.distances[:, 0] <= (
            self._copy_distance if threshold is None else threshold
        )
        if threshold is None and self.calibration:
            nearest = self.codes[matches.rows[:, 0]]
            is_known |= self.calibration.accepts(
                nearest, matches.distances[:, :judged], matches.reach
            )
        # With a method, the distances shown are the textbook's.
        shown = matches.distances if isinstance(self.space, TunedSpace) else plain
        return list(
            map(self._identification, matches.rows[:, :k], shown[:, :k], is_known, strict=True)
        )

    @property
    def summary(self) -> dict[str, Any]:
        preparation = {name: value for name, value in asdict(self.preparation).items() if value}
        return {
            "images": len(self.labels),
            "labels": len(self.counts),
            "image_shape": self.image_shape,
            **preparation,
            "distance": self.space.distance,
            "false_accept_rate": self.false_accept_rate,
            "threshold": self.threshold,
            "members_named": self.calibration and self.calibration.members_named,
        }

    @property
    def threshold(self) -> float | None:
        """The distance at which a typical image is unknown; None if the gallery is too small."""
        return self.calibration.threshold if self.calibration else None

    @property
    def look_alikes(self) -> list[tuple[Any, Any]]:
        labels = list(self.counts)
        pairs = self.calibration.look_alikes if self.calibration else []
        return [(labels[first], labels[second]) for first, second in pairs]

    @property
    def remarks(self) -> list[str]:
        """What its keeper should know."""
        alike = [
            f"{first!r} and {second!r} look alike, so each is named less readily. If they are one, "
            "merge them with `rename`."
            for first, second in self.look_alikes
        ]
        return [*self.left_out, *spelling_clashes(self.labels), *alike]

    @cached_property
    def calibration(self) -> Calibration | None:
        # A copy left in the gallery would answer for the image that is held out.
        images = zip(self.codes, map(bytes, next(iter(self.descriptions.values()))), strict=True)
        rows = np.sort(list({image: row for row, image in enumerate(images)}.values()))
        search = self.space.searcher(self.descriptions, self.codes)
        held_out = hold_out(
            lambda known, probes, k: search(rows[known], rows[probes], k), self.codes[rows]
        )
        answers = [each.renumbered(rows) for each in held_out]
        if self.refits:  # only the images that were enrolled later are new to the method as it is
            later = [each.where(each.own >= self.refits.fitted) for each in answers]
            answers = list(map(Answers.joined, later, self.refits.answers, strict=True))
        members, strangers = (each.renumbered(self.codes) for each in answers)
        return calibrate(
            members,
            strangers.where(strangers.own != strangers.taken_for),
            len(self.counts),
            self.false_accept_rate,
            self._copy_distance,
            is_cosine=isinstance(self.space, TunedSpace),
            variation=self.space.variation(self.descriptions, self.codes),
        )

    @cached_property
    def counts(self) -> dict[Any, int]:
        """The images of each label, the labels in sorted order."""
        return dict(
            zip(
                *(each.tolist() for each in np.unique(self.labels, return_counts=True)), strict=True
            )
        )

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
        return replace(
            self, space=space, descriptions=descriptions, labels=labels, names=names, left_out=[]
        )

    def _unchanged(self, left_out: list[str]) -> Self:
        same = replace(self, left_out=left_out)
        vars(same).update(vars(self) | vars(same))  # with all that has been worked out
        return same

    def _originals(self, new: Descriptions) -> Indices:
        """For each new image, the enrolled one that it is a copy of, or −1."""
        rows = self._index.search(self.space.place(new).points).indices[:, 0]
        is_copy = np.ones(len(rows), bool)
        for name, old in self.descriptions.items():
            gaps = np.abs(old[rows] - new[name].astype(float)).reshape(len(rows), -1).max(axis=1)
            # What a basis leaves out is a small difference of large sums.
            scale = (
                squared_lengths(self.placed.points).max() + old.max()
                if name == "outside"
                else np.ptp(old)
            )
            is_copy &= gaps <= COPY_SHARE * scale
        return np.where(is_copy, rows, -1)

    @cached_property
    def _levels(self) -> Floats:
        return self.space.levels(self.descriptions)

    def _prepared(self, images: Any) -> Stack:
        stack = prepare(all_present(as_samples(images)), self.preparation)
        if tuple(stack.shape[1:]) != self.image_shape:
            raise ValueError(
                f"These images are {size_text(stack.shape[1:])}, "
                f"but the gallery's are {size_text(self.image_shape)}. "
                "Bring them to that shape, for instance with --resize or --grey."
            )
        check_depth(stack, self._levels)
        return stack


def _labels_and_names(stack: Stack, labels: Any) -> tuple[NDArray[Any], list[str | None]]:
    if labels is None and stack.labels is None:
        raise ValueError(
            "These images have no labels. Give them (--labels, or --label for all), "
            "or keep each label's images in a subfolder."
        )
    labels = one_for_each(as_labels(stack.labels if labels is None else labels), len(stack))
    return labels, [*stack.names] if stack.names else [None] * len(stack)


def _in_parts(stack: Stack) -> list[Stack]:
    """So that memory does not grow with the number of probes."""
    return [part_of(stack, span) for span in spans(len(stack), PROBES_AT_ONCE)]


def _codes(labels: NDArray[Any]) -> Indices:
    return np.unique(labels, return_inverse=True)[1]
