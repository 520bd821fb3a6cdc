"""The two ways in which a gallery turns images into points to compare.

A space first *describes* images by what a gallery keeps of them, and then *places* those
descriptions. Both know how much of an image lies outside the space: a probe with more outside
than any enrolled image is further from them all than its coefficients show.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from eigenimage.core.arrays import Array, Floats, centred, namespace, to_host
from eigenimage.core.basis import Basis
from eigenimage.core.blocks import map_blocks, pieces
from eigenimage.core.methods import eigenfaces
from eigenimage.core.stack import Stack, spans
from eigenimage.core.threads import map_threads
from eigenimage.recognition.distances import Distance, in_float64
from eigenimage.recognition.maps import Maps, maps_of
from eigenimage.recognition.search import Indices, nearest, rows_of
from eigenimage.recognition.threshold import Trial
from eigenimage.recognition.tuning import Settings, tune
from eigenimage.recognition.whitening import Singles, Whitening, fit_whitening

Descriptions: TypeAlias = dict[str, Array]
"""Named arrays, each with a row for each image."""

MOST_AXES = 512
AXES_SAMPLE = 2000
"""The most images that the principal axes are estimated from."""


class Placed(NamedTuple):
    points: Array
    outside: Floats
    """(n,): the squared length of what the points leave out."""


@dataclass(frozen=True, eq=False)
class MethodSpace:
    """The coefficients of one fitted basis, which stays as it is when the gallery changes."""

    basis: Basis
    distance: Distance

    def describe(self, stack: Stack) -> Descriptions:
        points, outside = zip(*map_blocks(self._place_block, stack), strict=True)
        return {"points": namespace(points[0]).concat(points), "outside": np.concatenate(outside)}

    def place(self, descriptions: Descriptions) -> Placed:
        return Placed(**descriptions)

    def points(self, stack: Stack) -> Array:
        coefficients = self.basis.project(stack)
        if self.basis.right is None and not self.basis.second:  # Yang's components go last
            order = (0, *range(2, coefficients.ndim), 1)
        else:
            order = (0, 1, *range(3, coefficients.ndim), 2)
        xp = namespace(coefficients)
        ordered = xp.permute_dims(coefficients, order)
        return xp.reshape(xp.reshape(ordered, (-1,)), ordered.shape)  # contiguous

    def refitted(self, descriptions: Descriptions, codes: Indices) -> Self:
        return self

    def trial(self, descriptions: Descriptions, codes: Indices) -> Trial:
        def distances(members: Indices, strangers: Indices) -> Floats:
            points = (rows_of(descriptions["points"], rows) for rows in (members, strangers))
            return to_host(nearest(*points, distance=self.distance).distances)[:, 0]

        return distances

    def _place_block(self, block: Array) -> Placed:
        points = self.points(block)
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
        sample = _joined(
            maps, settings, np.random.default_rng(0).permutation(len(codes))[:AXES_SAMPLE]
        )
        mean = sample.mean(axis=0)
        rank = max(1, min(MOST_AXES, len(sample) - 1, len(mean)))
        axes = np.asarray(eigenfaces(np.float32(sample - mean)[:, None], rank).right, np.float32)
        points = _on_axes(maps, settings, mean, axes).points
        return cls(settings, mean, axes, fit_whitening(points, codes, settings.shrinkage))

    def place(self, maps: Maps) -> Placed:
        points, outside = _on_axes(maps, self.settings, self.mean, self.axes)
        return Placed(self.whitening(points), outside)

    def points(self, stack: Stack) -> Array:
        return self.place(maps_of(stack)).points

    def trial(self, maps: Maps, codes: Indices) -> Trial:
        points = _on_axes(maps, self.settings, self.mean, self.axes).points

        def distances(members: Indices, strangers: Indices) -> Floats:
            # A whitening that had seen these labels would make them look stranger than they are.
            known = points[members]
            whiten = fit_whitening(known, codes[members], self.settings.shrinkage)
            found = nearest(whiten(known), whiten(points[strangers]), distance=self.distance)
            return np.asarray(found.distances[:, 0])

        return distances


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
    return to_host(in_float64(xp.vecdot(flat, flat)))


def _joined(maps: Maps, settings: Settings, rows: Indices | slice) -> Floats:
    return np.hstack([weight * maps[name][rows] for name, weight in settings.weights.items()])


def _on_axes(maps: Maps, settings: Settings, mean: Floats, axes: Singles) -> Placed:
    def place(span: slice) -> Placed:
        joined = (_joined(maps, settings, span) - mean).astype(np.float32)
        points = joined @ axes
        return Placed(points, squared_lengths(joined) - squared_lengths(points))

    blocks = map_threads(place, spans(len(maps["pixels"]), 512))
    return Placed(*map(np.concatenate, zip(*blocks, strict=True)))
