"""The ways in which a gallery turns images into points to compare.

A space first *describes* images by what a gallery keeps of them, and then *places* those
descriptions. Both know how much of an image lies outside the space: a probe with more outside
than any enrolled image is further from them all than its coefficients show.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..core.arrays import Array, Floats, centred, namespace, to_host
from ..core.basis import Basis
from ..core.blocks import map_blocks
from ..core.conversion import as_stack
from ..core.methods import eigenfaces
from ..core.pixels import Pixels
from ..core.projector import Projector
from ..core.sizes import pieces, spans
from ..core.stack import Stack
from ..core.threads import map_threads, single_blas_thread
from .calibration import USUAL_VARIATION
from .descriptors import Descriptors, descriptors_of
from .distances import Distance
from .features import Features
from .folds import Matches, Searcher
from .forgetting import forget
from .search import Index, Indices
from .tuning import Settings, tune
from .wccn import Singles, Wccn, fit_wccn

type Descriptions = dict[str, Pixels]
"""Named arrays, each with a row for each image."""

MOST_AXES = 512
"""The principal axes that are kept, which sets the cost of a search."""
AXES_SAMPLE = 2000
"""The most images that the principal axes are estimated from."""
VARIATION_SAMPLE = 500
"""The most images that their variation is measured on."""


class Placed(NamedTuple):
    points: Pixels
    outside: Floats
    """(n,): the squared length of what the points leave out."""


@dataclass(frozen=True, eq=False)
class MethodSpace:
    """The coefficients of a basis that was fitted to the first of the images."""

    basis: Basis
    distance: Distance

    @property
    def keeps_distances(self) -> bool:
        """Whether the points are on the pixels' own scale."""
        return not (self.basis.whiten or self.basis.is_discriminant)

    def describe(self, stack: Stack) -> Descriptions:
        place = partial(self._place_block, self.basis.projector(stack))
        points, outside = zip(*map_blocks(place, self.basis.completed(stack)), strict=True)
        return {"points": np.concatenate(points), "outside": np.concatenate(outside)}

    def place(self, descriptions: Descriptions) -> Placed:
        return Placed(**descriptions)

    def points(self, stack: Stack) -> Pixels:
        project = partial(self._project, self.basis.projector(stack))
        return np.concatenate(map_blocks(project, self.basis.completed(stack)))

    def refitted(self, descriptions: Descriptions, codes: Indices) -> Self:
        return self

    def keeping(self, descriptions: Descriptions, rows: Indices) -> tuple[Self, Descriptions]:
        """The space and the descriptions of these rows, with the others taken out of the basis."""
        axis = 1 if self.basis.right is None else 2
        matrices = np.moveaxis(descriptions["points"], -1, axis)
        basis, matrices, outside = forget(self.basis, matrices, descriptions["outside"], rows)
        points = np.ascontiguousarray(np.moveaxis(matrices, axis, -1))
        return replace(self, basis=basis), {"points": points, "outside": outside}

    def searcher(self, descriptions: Descriptions, codes: Indices) -> Searcher:
        return partial(plain_matches, descriptions["points"], codes, self.distance)

    def levels(self, descriptions: Descriptions) -> Floats:
        """The mean pixel, and a bright image's, or less than 0 if the images are signed."""
        mean = self.basis.mean
        spread = math.sqrt(self.basis.energy / self.basis.count / mean.size)
        return np.array(
            [min(mean.min(), mean.mean() - spread / 8), mean.mean(), mean.mean() + spread]
        )

    def variation(self, descriptions: Descriptions, codes: Indices) -> float:
        return USUAL_VARIATION

    def _project(self, projector: Projector, block: Array) -> Pixels:
        """The coefficients with their components on the last axis, where Yang's distance looks."""
        parts = (projector.project(block[span, ...]) for span in pieces(block, projector.piece))
        coefficients = np.concat(list(map(to_host, parts)))
        moved = np.moveaxis(coefficients, 1 if self.basis.right is None else 2, -1)
        return np.ascontiguousarray(moved)

    def _place_block(self, projector: Projector, block: Array) -> Placed:
        points = self._project(projector, block)
        if not self.keeps_distances:
            return Placed(points, np.zeros(len(points)))
        whole = [squared_lengths(centred(block[s, ...], self.basis.mean)) for s in pieces(block)]
        return Placed(points, np.concatenate(whole) - squared_lengths(points))


@dataclass(frozen=True, eq=False)
class TunedSpace:
    """Weighted descriptors, after PCA and WCCN, which are refitted when the gallery changes.

    Its matrices are too small for BLAS's own threads, which wait for each other on a busy machine.
    """

    settings: Settings
    mean: Floats
    axes: Singles
    wccn: Wccn
    distance: ClassVar[Distance] = "cosine"

    describe = staticmethod(descriptors_of)

    @classmethod
    @single_blas_thread()
    def refitted(cls, descriptors: Descriptors, codes: Indices) -> Self:
        settings = tune(descriptors, codes)
        rows = np.random.default_rng(0).permutation(len(codes))[:AXES_SAMPLE]
        sample = _weighted(descriptors, settings, rows)
        mean = sample.mean(axis=0)
        rank = max(1, min(MOST_AXES, len(sample) - 1, len(mean)))
        basis = eigenfaces(as_stack((sample - mean).astype(np.float32)[:, None]), rank)
        axes = np.asarray(basis.right, np.float32)
        points = _on_axes(descriptors, settings, mean, axes).points
        return cls(settings, mean, axes, fit_wccn(points, codes, settings.shrinkage))

    @single_blas_thread()
    def place(self, descriptors: Descriptors) -> Placed:
        points, outside = _on_axes(descriptors, self.settings, self.mean, self.axes)
        return Placed(self.wccn(points), outside)

    def points(self, stack: Stack) -> Pixels:
        return self.place(descriptors_of(stack, self.settings.weights)).points

    @single_blas_thread()
    def exact_points(self, stack: Stack) -> Pixels:
        """By float64, so that no image's last digits depend on those beside it."""
        vectors = _weighted(descriptors_of(stack), self.settings, slice(None)) - self.mean
        return self.wccn(vectors @ self.axes)

    def keeping(self, descriptors: Descriptors, rows: Indices) -> tuple[Self, Descriptors]:
        return self, {name: values[rows] for name, values in descriptors.items()}

    @single_blas_thread()
    def searcher(self, descriptors: Descriptors, codes: Indices) -> Searcher:
        points = _on_axes(descriptors, self.settings, self.mean, self.axes).points

        @single_blas_thread()
        def search(known: Indices, probes: Indices, k: int) -> Matches:
            # A normalisation that had seen these images would make members nearer than they are.
            own = _numbered(codes[known])
            whiten = fit_wccn(points[known], own, self.settings.shrinkage)
            index = Index(whiten(points[known]), self.distance)
            return match(index, own, whiten(points[probes]), np.zeros(len(probes)), k)[0]

        return search

    def levels(self, descriptors: Descriptors) -> Floats:
        """Each image's mean pixel."""
        return np.asarray(descriptors["pixels"].mean(axis=1))

    @single_blas_thread()
    def variation(self, descriptors: Descriptors, codes: Indices) -> float:
        """How much an image's edges differ from the nearest of its label's, over their energy."""
        rows = np.argsort(codes, kind="stable")[:VARIATION_SAMPLE]
        edges = descriptors["fine_edges"][rows].astype(np.float32)
        own = codes[rows]
        edges -= edges.mean(axis=1, keepdims=True)
        energies = np.vecdot(edges, edges)
        gaps = energies[:, None] + energies - 2 * edges @ edges.T
        gaps[(own[:, None] != own) | (gaps < 1e-4 * energies)] = np.inf
        nearest = gaps.min(axis=1)
        is_known = np.isfinite(nearest) & (energies > 0)
        return (
            float(np.median(nearest[is_known]) / energies.mean())
            if is_known.any()
            else USUAL_VARIATION
        )


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The features of any fitted transformer, which cannot be saved."""

    transform: Features
    distance: Distance

    def describe(self, stack: Stack) -> Descriptions:
        return {"points": self.points(stack), "outside": np.zeros(len(stack))}

    def place(self, descriptions: Descriptions) -> Placed:
        return Placed(**descriptions)

    def points(self, stack: Stack) -> Pixels:
        return self.transform(stack)

    def refitted(self, descriptions: Descriptions, codes: Indices) -> Self:
        return self

    def keeping(self, descriptions: Descriptions, rows: Indices) -> tuple[Self, Descriptions]:
        return self, {name: values[rows] for name, values in descriptions.items()}

    def searcher(self, descriptions: Descriptions, codes: Indices) -> Searcher:
        return partial(plain_matches, descriptions["points"], codes, self.distance)

    def levels(self, descriptions: Descriptions) -> Floats:
        return np.zeros(1)

    def variation(self, descriptions: Descriptions, codes: Indices) -> float:
        return USUAL_VARIATION


type Space = MethodSpace | TunedSpace | FeatureSpace


def match(
    index: Index, codes: Indices, points: Array, beyond: Floats, k: int
) -> tuple[Matches, Floats]:
    """The k nearest labels, and their distances as the textbook has them. No code is unused."""
    rows, distances = index.search(points, k, codes)
    reach = squared_lengths(to_host(points) - index.gallery[rows[:, 0]]) + beyond
    return Matches(rows, widened(distances, points, beyond, index.distance), reach), distances


def plain_matches(
    points: Pixels, codes: Indices, distance: Distance, known: Indices, probes: Indices, k: int
) -> Matches:
    index = Index(points[known], distance)
    return match(index, _numbered(codes[known]), points[probes], np.zeros(len(probes)), k)[0]


def _numbered(codes: Indices) -> Indices:
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def widened(distances: Floats, points: Array, beyond: Floats, distance: Distance) -> Floats:
    """The distances (m, k) if each probe had one more coordinate, whose square is `beyond`."""
    if distance != "cosine":
        return np.sqrt(distances**2 + beyond[:, None])
    inside = squared_lengths(points)
    kept = np.divide(inside, inside + beyond, out=np.ones(len(inside)), where=beyond > 0)
    return np.asarray(distances + (1 - distances) * (1 - np.sqrt(kept))[:, None])


def squared_lengths(points: Array) -> Floats:
    xp = namespace(points)
    flat = xp.reshape(points, (points.shape[0], -1))
    # A device's vecdot is a matrix product, which its TF32 setting would coarsen.
    squares = np.vecdot(flat, flat) if isinstance(flat, np.ndarray) else xp.sum(flat * flat, axis=1)
    return to_host(squares).astype(np.float64)


def _weighted(descriptors: Descriptors, settings: Settings, rows: Indices | slice) -> Floats:
    return np.hstack(
        [weight * descriptors[name][rows] for name, weight in settings.weights.items()]
    )


def _on_axes(descriptors: Descriptors, settings: Settings, mean: Floats, axes: Singles) -> Placed:
    def place(span: slice) -> Placed:
        vectors = (_weighted(descriptors, settings, span) - mean).astype(np.float32)
        points = vectors @ axes
        return Placed(points, squared_lengths(vectors) - squared_lengths(points))

    blocks = map_threads(place, spans(len(next(iter(descriptors.values()))), 512))
    return Placed(*map(np.concatenate, zip(*blocks, strict=True)))
