"""The two ways in which a gallery turns images into points to compare.

A space first *describes* images by what a gallery keeps of them, and then *places* those
descriptions. Both know how much of an image lies outside the space: a probe with more outside
than any enrolled image is further from them all than its coefficients show.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from ..core.arrays import Array, Floats, centred, namespace, to_host
from ..core.basis import Basis
from ..core.blocks import map_blocks
from ..core.door import as_stack
from ..core.methods import eigenfaces
from ..core.pixels import Pixels
from ..core.projector import Projector
from ..core.sizes import pieces, spans
from ..core.stack import Stack
from ..core.threads import map_threads
from .distances import Distance
from .forgetting import forget
from .maps import Maps, maps_of
from .search import Indices, Neighbours, nearest
from .threshold import Trial
from .tuning import Settings, tune
from .whitening import Singles, Whitening, fit_whitening

Descriptions: TypeAlias = dict[str, Pixels]
"""Named arrays, each with a row for each image."""

MOST_AXES = 512
AXES_SAMPLE = 2000
"""The most images that the principal axes are estimated from."""


class Placed(NamedTuple):
    points: Pixels
    outside: Floats
    """(n,): the squared length of what the points leave out."""


@dataclass(frozen=True, eq=False)
class MethodSpace:
    """The coefficients of a basis that was fitted to the first of the images."""

    basis: Basis
    distance: Distance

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

    def trial(self, descriptions: Descriptions, codes: Indices) -> Trial:
        def search(members: Indices, strangers: Indices) -> Neighbours:
            known, probes = (descriptions["points"][rows] for rows in (members, strangers))
            return nearest(known, probes, distance=self.distance)

        return search

    def _project(self, projector: Projector, block: Array) -> Pixels:
        """The coefficients with their components on the last axis, where Yang's distance looks."""
        parts = (projector.project(block[span, ...]) for span in pieces(block, projector.piece))
        coefficients = np.concat(list(map(to_host, parts)))
        moved = np.moveaxis(coefficients, 1 if self.basis.right is None else 2, -1)
        return np.ascontiguousarray(moved)

    def _place_block(self, projector: Projector, block: Array) -> Placed:
        points = self._project(projector, block)
        whole = [squared_lengths(centred(block[s, ...], self.basis.mean)) for s in pieces(block)]
        return Placed(points, np.concatenate(whole) - squared_lengths(points))


@dataclass(frozen=True, eq=False)
class TunedSpace:
    """Weighted maps, on their principal axes, whitened: all refitted when the gallery changes."""

    settings: Settings
    mean: Floats
    axes: Singles
    whitening: Whitening
    distance: ClassVar[Distance] = "cosine"

    describe = staticmethod(maps_of)

    @classmethod
    def refitted(cls, maps: Maps, codes: Indices) -> Self:
        settings = tune(maps, codes)
        rows = np.random.default_rng(0).permutation(len(codes))[:AXES_SAMPLE]
        sample = _weighted(maps, settings, rows)
        mean = sample.mean(axis=0)
        rank = max(1, min(MOST_AXES, len(sample) - 1, len(mean)))
        basis = eigenfaces(as_stack((sample - mean).astype(np.float32)[:, None]), rank)
        axes = np.asarray(basis.right, np.float32)
        points = _on_axes(maps, settings, mean, axes).points
        return cls(settings, mean, axes, fit_whitening(points, codes, settings.shrinkage))

    def place(self, maps: Maps) -> Placed:
        points, outside = _on_axes(maps, self.settings, self.mean, self.axes)
        return Placed(self.whitening(points), outside)

    def points(self, stack: Stack) -> Pixels:
        return self.place(maps_of(stack)).points

    def keeping(self, maps: Maps, rows: Indices) -> tuple[Self, Maps]:
        return self, {name: values[rows] for name, values in maps.items()}

    def trial(self, maps: Maps, codes: Indices) -> Trial:
        points = _on_axes(maps, self.settings, self.mean, self.axes).points

        def search(members: Indices, strangers: Indices) -> Neighbours:
            # A whitening that had seen these labels would make them look stranger than they are.
            known = points[members]
            whiten = fit_whitening(known, codes[members], self.settings.shrinkage)
            return nearest(whiten(known), whiten(points[strangers]), distance=self.distance)

        return search


Space: TypeAlias = MethodSpace | TunedSpace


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


def _weighted(maps: Maps, settings: Settings, rows: Indices | slice) -> Floats:
    return np.hstack([weight * maps[name][rows] for name, weight in settings.weights.items()])


def _on_axes(maps: Maps, settings: Settings, mean: Floats, axes: Singles) -> Placed:
    def place(span: slice) -> Placed:
        vectors = (_weighted(maps, settings, span) - mean).astype(np.float32)
        points = vectors @ axes
        return Placed(points, squared_lengths(vectors) - squared_lengths(points))

    blocks = map_threads(place, spans(len(maps["pixels"]), 512))
    return Placed(*map(np.concatenate, zip(*blocks, strict=True)))
