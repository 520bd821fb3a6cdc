"""What the self-tuning recogniser sees of an image: a thumbnail, and gradient histograms.

They depend on no other image, so a gallery keeps them, and refits from them when it changes.
"""

import math
from collections.abc import Collection
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, centred, to_host
from ..core.blocks import map_blocks
from ..core.fold import to_planes
from ..core.missing import smoothly_filled
from ..core.sizes import images_in, pieces
from ..core.stack import Stack
from ..core.threads import single_blas_thread

type Descriptors = dict[str, NDArray[Any]]
"""Arrays (n, length) under "pixels", "coarse_edges" and "fine_edges"."""

THUMBNAIL_SIDE, PIXEL_SIDE = 40, 16
"""These sizes, and the blurs below, are part of the gallery's format."""
EDGE_SIDES = {"coarse_edges": 6, "fine_edges": 12}
PIXEL_BLUR, EDGE_BLUR = 0.4, 0.5
"""In cells. The blur lets an edge move a little without changing its histogram much."""
PIECE_PIXELS = 2**17
"""Of thumbnails, whose eight planes of edges then stay in the cache."""

_ANGLES = np.arange(8) * np.pi / 4
_ORIENTATIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(8, -math.sqrt(0.5))])
"""Applied to (g, |g|), each row is positive for gradients g within 45° of its own direction."""


@single_blas_thread()
def descriptors_of(stack: Stack, names: Collection[str] = ("pixels", *EDGE_SIDES)) -> Descriptors:
    blocks = map_blocks(partial(_block_descriptors, tuple(names)), smoothly_filled(stack))
    by_piece = list(chain.from_iterable(blocks))
    return {
        name: np.concatenate([descriptors[name] for descriptors in by_piece])
        for name in by_piece[0]
    }


def _block_descriptors(names: tuple[str, ...], block: Array) -> list[Descriptors]:
    images = to_host(block)
    count = images_in(PIECE_PIXELS * max(1, images[0].size // THUMBNAIL_SIDE**2), images.shape)
    return [_piece_descriptors(images[span], names) for span in pieces(images, count)]


def _piece_descriptors(images: NDArray[Any], names: tuple[str, ...]) -> Descriptors:
    planes = to_planes(images)
    origin = planes[..., :1, :1]  # taken out so that a large offset costs no precision
    thumbnails = _pooled(centred(planes, origin), THUMBNAIL_SIDE, PIXEL_BLUR)
    descriptors = {}
    if "pixels" in names:
        descriptors["pixels"] = _pooled(thumbnails, PIXEL_SIDE, PIXEL_BLUR) + origin.astype(float)
    if edge_names := [name for name in names if name in EDGE_SIDES]:
        edges = _edges(thumbnails.mean(axis=1))
        for name in edge_names:
            strength = np.sqrt(_pooled(edges, EDGE_SIDES[name], EDGE_BLUR), order="C")
            descriptors[name] = np.rint(255 * np.minimum(strength, 1)).astype(np.uint8)
    return {name: values.reshape(len(planes), -1) for name, values in descriptors.items()}


def _edges(grey: NDArray[Any]) -> NDArray[Any]:
    """The gradient's strength in 8 directions, (n, 8, h, w), relative to the contrast around it."""
    count, h, w = grey.shape
    peak = np.abs(grey).max(axis=(1, 2), keepdims=True)
    grey = (grey / np.where(peak, peak, 1)).astype(np.float32)
    grey = np.pad(grey, ((0, 0), (0, 1), (0, 1)), "edge")
    falling = grey[:, 1:, 1:] - grey[:, :-1, :-1]
    rising = grey[:, 1:, :-1] - grey[:, :-1, 1:]
    size = np.sqrt(falling**2 + rising**2)
    reach = math.sqrt(h * w) / 16
    contrast = _weights(h, h, reach) @ size @ _weights(w, w, reach).T
    contrast += 0.1 * size.mean(axis=(1, 2), keepdims=True) + 1e-12  # flat parts stay flat
    gradients = np.stack([falling, rising, size], axis=1) / contrast[:, None]
    strengths = _ORIENTATIONS.astype(np.float32) @ gradients.reshape(count, 3, -1)
    np.maximum(strengths, 0, out=strengths)
    return np.reshape(strengths, (count, 8, h, w))


def _pooled(planes: NDArray[Any], side: int, blur: float) -> NDArray[Any]:
    """Average onto about side² cells of the image's own proportions. Smaller planes are kept."""
    h, w = planes.shape[-2:]
    if h * w <= side**2:
        return planes
    rows = min(max(1, round(side * math.sqrt(h / w))), side**2)
    columns = min(w, round(side**2 / rows))
    # Two products an image, whatever its planes: its last digits then depend on no other image.
    narrow = _weights(w, columns, blur) @ planes.reshape(len(planes), -1, w).mT
    pooled = narrow.reshape(len(planes), -1, h) @ _weights(h, rows, blur).T
    return np.asarray(pooled.reshape(len(planes), columns, -1, rows).transpose(0, 2, 3, 1))


@lru_cache(maxsize=32)
def _weights(length: int, cells: int, blur: float) -> NDArray[np.float32]:
    """(cells, length): a Gaussian average about the middle of each cell."""
    offsets = (np.arange(length) + 0.5) * cells / length - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / blur) ** 2) * (np.abs(offsets) < 4 * blur)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
