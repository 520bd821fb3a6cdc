"""Exact nearest neighbours among coefficient arrays.

Cheap lower bounds rule most rows out, and the few that are left are measured in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, Floats, has_float64, is_device_array, moved_to, namespace, to_host
from ..core.pixels import Pixels
from ..core.sizes import CACHE_PIXELS, images_in, spans
from ..core.threads import ProcessLock, blas_threads_for, map_threads
from .bounds import Sketch, full_bounds
from .distances import Distance, check_distance, costs, from_costs

type Indices = NDArray[np.intp]
type Ranked = tuple[Indices, Floats]
"""Gallery rows and their costs, with a line for each probe."""

AXES = 61
"""Of the narrow sketch, whose rows are then 64 wide."""
MANY_ROWS = 4096
"""From here on a narrow sketch repays its making."""
LARGE_GROUP = 100
"""Groups this large are searched one by one: the nearest would crowd out the others."""
PAIR_COST = 64
"""Measuring one pair takes about as long as bounding this many."""
HOST_TABLE, DEVICE_TABLE = 7 * 2**20, 2**27
"""The most bounds that one block of probes holds."""
MOST_TABLES = 8
"""The most threads, each of which holds one such table."""


class Neighbours(NamedTuple):
    """For each of m probes, its k nearest gallery rows, nearest first."""

    indices: Indices  # (m, k)
    distances: Floats  # (m, k)


def nearest(
    gallery: Array, probes: Array, k: int = 1, distance: Distance = "euclidean"
) -> Neighbours:
    """Find the k nearest of `gallery` (n, ...) to each of `probes` (m, ...)."""
    return Index(to_host(gallery), distance).search(probes, k)


class Index:
    """A gallery of coefficients (n, ...) to search many times. Ties go to the earlier row.

    "cosine" is 1 − cos, and "yang" sums the Euclidean distances of the slices along the last axis.
    """

    def __init__(self, gallery: NDArray[Any], distance: Distance = "euclidean") -> None:
        check_distance(distance)
        self.gallery = gallery
        self.distance = distance
        self._sketches: dict[int | None, Sketch] = {}
        self._sketching = ProcessLock()

    def __reduce__(self) -> tuple[type[Index], tuple[NDArray[Any], Distance]]:
        return Index, (self.gallery, self.distance)

    def search(self, probes: Array, k: int = 1, groups: Indices | None = None) -> Neighbours:
        """Search, with the bounds taken on the probes' device if they have one.

        Given each row's group, numbered from 0, find the k nearest groups, each by its nearest row.
        """
        count = self.gallery.shape[0]
        most = count if groups is None or k == 1 else len(np.unique(groups))
        self._check(probes, k, most)
        with blas_threads_for(self.gallery.size):
            if groups is not None and k > 1 and count > LARGE_GROUP * most:
                rows, cost = self._search_each_group(probes, k, groups)
            else:
                rows, cost = self._search(probes, k, groups)
        return Neighbours(rows, from_costs(cost, self.distance))

    def _search_each_group(self, probes: Array, k: int, groups: Indices) -> Ranked:
        by_group = []
        for group in np.unique(groups):
            (members,) = np.nonzero(groups == group)
            index = Index(self.gallery[members], self.distance)
            rows, cost = index._search(probes, 1, None)
            by_group.append((members[rows], cost))
        rows, cost = map(np.hstack, zip(*by_group, strict=True))
        return _cheapest(rows, cost, k, None)

    def _search(self, probes: Array, k: int, groups: Indices | None) -> Ranked:
        widths = dict.fromkeys(self._sketch_widths(), True)  # False once one has failed a block
        for axes in list(widths)[:1]:
            self._sketch(axes)  # Here it has every thread to itself.
        size = _probes_at_once(probes, self.gallery.shape[0])
        by_block = map_threads(
            lambda span: self._search_block(probes[span, ...], k, groups, widths),
            spans(probes.shape[0], size),
            1 if is_device_array(probes) else MOST_TABLES,
        )
        rows, cost = map(np.concatenate, zip(*by_block, strict=True))
        return rows, cost

    def _check(self, probes: Array, k: int, most: int) -> None:
        if probes.shape[1:] != self.gallery.shape[1:] or not probes.shape[0]:
            raise ValueError(
                f"Cannot search coefficients shaped {tuple(self.gallery.shape)} "
                f"for probes shaped {tuple(probes.shape)}."
            )
        if not 1 <= k <= most:
            raise ValueError(f"k must be from 1 to {most}, not {k}.")

    def _sketch_widths(self) -> list[int | None]:
        """The sketches to try before the float64 bounds, cheapest first."""
        if self.distance == "yang":
            return []
        count, *shape = self.gallery.shape
        return [AXES, None] if count >= MANY_ROWS and math.prod(shape) > 2 * AXES else [None]

    def _sketch(self, axes: int | None) -> Sketch:
        with self._sketching:
            if axes not in self._sketches:
                self._sketches[axes] = Sketch(self.gallery, self.distance, axes)
            return self._sketches[axes]

    def _search_block(
        self, probes: Array, k: int, groups: Indices | None, widths: dict[int | None, bool]
    ) -> Ranked:
        affordable = probes.shape[0] * (self.gallery.shape[0] // PAIR_COST + 8 * k)
        here = to_host(probes)
        for axes in filter(widths.get, widths):
            bounds = self._sketch(axes).bounds(here, probes)
            if bounds is not None and (ranked := self._best(here, bounds, k, groups, affordable)):
                return ranked
            widths[axes] = False
        bounds = full_bounds(self.gallery, probes if has_float64(probes) else here, self.distance)
        if ranked := self._best(here, bounds, k, groups, math.inf):
            return ranked
        raise ValueError("Cannot compare coefficients that are NaN, infinite or beyond 1e150.")

    def _best(
        self, probes: Pixels, bounds: Array, k: int, groups: Indices | None, affordable: float
    ) -> Ranked | None:
        """Measure a few likely rows, then all that could beat them. None if that is too many."""
        xp = namespace(bounds)
        count, cells, width = bounds.shape
        places = xp.argmin(bounds, axis=2)
        lowest = to_host(xp.take_along_axis(bounds, places[..., None], axis=2))[..., 0]
        if not np.isfinite(lowest).all():
            return None
        # The least bounds are not quite the least costs, so a few more give a tighter limit.
        tried = k if groups is not None or k == 1 else max(k, min(3 * k, cells))
        likely, bound = _cheapest(to_host(places) + width * np.arange(cells), lowest, tried, groups)
        cost = self._measure(probes, np.arange(count).repeat(tried), likely.ravel())
        # Where the cells offered fewer than k groups, nothing can be ruled out.
        limits = np.sort(np.where(np.isfinite(bound), cost.reshape(count, -1), np.inf))[:, k - 1]
        if pairs := _within(bounds, lowest, limits, affordable):
            return _cheapest(*_by_probe(*pairs, self._measure(probes, *pairs)), k, groups)
        return None

    def _measure(self, probes: Pixels, probe: Indices, row: Indices) -> Floats:
        def measure(span: slice) -> Floats:
            return costs(probes[probe[span]], self.gallery[row[span]], self.distance)

        pieces = spans(len(probe), images_in(CACHE_PIXELS // 2, probes.shape))
        return np.concatenate([measure(span) for span in pieces])


def _probes_at_once(probes: Array, rows: int) -> int:
    """Enough for a fast product, few enough to bound memory and to give each thread some."""
    table = DEVICE_TABLE if is_device_array(probes) else min(HOST_TABLE, max(2**19, 256 * rows))
    return min(max(32, table // rows), images_in(HOST_TABLE, probes.shape))


def _within(
    bounds: Array, lowest: NDArray[Any], limits: Floats, most: float
) -> tuple[Indices, Indices] | None:
    """The (probe, row) pairs whose bound is within the probe's limit, unless they exceed `most`."""
    xp = namespace(bounds)
    _, cells, width = bounds.shape
    limits = np.minimum(limits, np.finfo(lowest.dtype).max).astype(lowest.dtype)
    probe, cell = np.nonzero(lowest <= limits[:, None])
    open_cells = xp.take(
        xp.reshape(bounds, (-1, width)), moved_to(probe * cells + cell, bounds), axis=0
    )
    possible = xp.reshape(open_cells <= moved_to(limits[probe, None], bounds), (-1,))
    if int(xp.count_nonzero(possible)) > most:
        return None
    which, place = np.divmod(to_host(xp.nonzero(possible)[0]), width)
    return probe[which], cell[which] * width + place


def _by_probe(probe: Indices, row: Indices, cost: Floats) -> Ranked:
    """Pairs, sorted by probe, as tables with a line for each probe."""
    place = np.arange(len(probe)) - np.searchsorted(probe, probe)
    rows = np.zeros((probe[-1] + 1, place.max() + 1), np.intp)
    table = np.full(rows.shape, np.inf)
    rows[probe, place], table[probe, place] = row, cost
    return rows, table


def _cheapest(rows: Indices, cost: Floats, k: int, groups: Indices | None) -> Ranked:
    """The k cheapest entries of each line, cheapest first, and no two of them of one group."""
    lines = np.arange(len(rows))
    members = rows if groups is None or k == 1 else groups[rows]
    ranks = []
    for rank in range(1, k + 1):
        best = lines, cost.argmin(axis=1)
        ranks.append((rows[best], cost[best]))
        if rank < k:
            cost = np.where(members == members[best][:, None], np.inf, cost)
    rows, cost = map(np.column_stack, zip(*ranks, strict=True))
    return rows, cost
