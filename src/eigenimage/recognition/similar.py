"""Images that are nearly the same, with no labels to go by."""

import numpy as np

from ..core.arrays import Floats
from ..core.stack import Stack
from .descriptors import descriptors_of
from .search import Index, Indices, Neighbours

NEIGHBOURS = 12
NEAR = 0.3
"""Of the usual distance to an image's furthest such neighbour. Saving again, noise and a pixel's
shift stay under it, and new shots of one face mostly do not."""


def thumbnails(stack: Stack) -> Floats:
    """Of about 16 × 16 and unit length about their mean, whatever their brightness and contrast."""
    small = descriptors_of(stack, ["pixels"])["pixels"]
    small -= small.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(small, axis=1, keepdims=True)
    return np.asarray(small / np.where(lengths, lengths, 1), np.float32)


def most_similar(stack: Stack, probes: Stack, k: int) -> Neighbours:
    return Index(thumbnails(stack)).search(thumbnails(probes), min(k, len(stack)))


def near_duplicates(stack: Stack, within: float | None = None) -> list[tuple[Indices, Floats]]:
    """Each group, the largest first: its images, and their distances to their nearest."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    points, count = thumbnails(stack), len(stack)
    rows, distances = Index(points).search(points, min(NEIGHBOURS + 1, count))
    within = NEAR * float(np.median(distances[:, -1])) if within is None else within
    near = np.nonzero(distances <= within + 1e-6)
    graph = coo_array((np.ones(len(near[0])), (near[0], rows[near])), (count, count))
    owners = connected_components(graph, directed=False)[1]
    groups = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
    groups = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    return [(group, distances[group, 1]) for group in groups]
