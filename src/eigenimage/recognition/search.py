"""Exact nearest neighbours among coefficient arrays."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

Distance = Literal["euclidean", "cosine", "yang"]


class Neighbours(NamedTuple):
    """For each of m probes, its k nearest gallery rows, nearest first."""

    indices: Any  # (m, k)
    distances: Any  # (m, k) float64


def nearest(gallery: Any, probes: Any, k: int = 1, distance: Distance = "euclidean") -> Neighbours:
    """Find the k nearest of gallery (n, ...) for each of probes (m, ...)."""
    if distance not in get_args(Distance):
        raise ValueError(f"distance must be one of {get_args(Distance)}, not {distance!r}.")
    parts = gallery.shape[-1] if distance == "yang" else 1
    g, p = (np.asarray(x, np.float64).reshape(len(x), -1, parts) for x in (gallery, probes))
    if distance == "cosine":
        g, p = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300) for x in (g, p))
    g, p = (np.ascontiguousarray((x - g[0]).transpose(2, 0, 1)) for x in (g, p))
    lengths = (g * g).sum(axis=2)
    found = []
    for block in np.array_split(p, -(-len(probes) // 64), axis=1):
        squares = lengths[:, None] - 2 * block @ g.mT + (block * block).sum(axis=2)[..., None]
        table = np.sqrt(np.maximum(squares, 0)).sum(axis=0)
        best = table.argmin(axis=1)[:, None] if k == 1 else table.argsort(kind="stable")[:, :k]
        found.append((best, np.take_along_axis(table, best, axis=1)))
    indices, distances = (np.concatenate(column) for column in zip(*found, strict=True))
    return Neighbours(indices, distances**2 / 2 if distance == "cosine" else distances)
