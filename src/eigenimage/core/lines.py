"""Few, long lines in memory, which are quickest to handle through their Gram matrix."""

import operator
from functools import reduce

import numpy as np

from . import kernel
from .arrays import (
    Array,
    Floats,
    cast_like,
    centred,
    in_float64,
    is_device_array,
    matmul,
    namespace,
    to_host,
)
from .fold import Fold, from_planes, to_planes
from .gram import EXACT_DEPTH, gram
from .memory import require_memory
from .pixels import Pixels
from .sizes import CACHE_PIXELS, THREAD_BUDGET, spans
from .threads import map_threads, stream_threads, thread_count


class CentredLines:
    """X, whose rows are the folded lines of the images less their mean. It is never formed."""

    def __init__(self, images: Array, fold: Fold) -> None:
        self._lines = fold.oriented(fold.apply(to_planes(images)))
        self._length, self._count = self._lines.shape[3], int(np.prod(self._lines.shape[:3]))
        self._mean = _mean(self._lines)
        planes = fold.undo(fold.oriented(self._mean), *images.shape[1:3])
        self.mean_image = from_planes(planes[None], images.ndim == 4)[0]

    def gram(self) -> Floats:
        """X Xᵀ."""
        lines, count = self._lines, self._count
        require_memory(48 * count**2, f"PCA of {count:,} vectors", "Ask for fewer components.")
        threads = min(thread_count(), THREAD_BUDGET // (16 * count**2) + 1)
        is_bytes = isinstance(lines, np.ndarray) and lines.dtype == np.uint8
        if is_bytes and kernel.repays(lines.shape, count):
            return _exact_gram(to_host(lines), threads)
        slabs = self._slabs(EXACT_DEPTH)
        with stream_threads(lambda span: gram(self._slab(span)), slabs, threads) as grams:
            return to_host(reduce(operator.iadd, grams))

    def combined(self, weights: Floats) -> Floats:
        """Xᵀ · weights."""

        def directions(span: slice) -> Floats:
            values = self._slab(span)
            return to_host(matmul(cast_like(weights.T, values), values))

        slabs = self._slabs(max(64, CACHE_PIXELS // 2 // self._count))
        return np.concat(map_threads(directions, slabs), axis=1, dtype=np.float64).T

    def _slabs(self, width: int) -> list[slice]:
        return spans(self._length, self._length if is_device_array(self._lines) else width)

    def _slab(self, span: slice) -> Array:
        values = centred(self._lines[..., span], self._mean[..., span])
        return namespace(values).reshape(values, (self._count, -1))


def _mean(images: Array) -> Floats:
    count = images.shape[0]
    # Narrow sums are three times as fast, and cannot wrap for this few images.
    if isinstance(images, np.ndarray) and images.dtype.char in "BH" and count < 2**16:
        return np.asarray(images.sum(axis=0, dtype=np.uint32) / count)
    wide = in_float64(images)
    return np.asarray(to_host(namespace(wide).sum(wide, axis=0)) / count)


def _exact_gram(lines: Pixels, threads: int) -> Floats:
    """X Xᵀ of centred uint8 lines: multiplied as they are, and centred afterwards."""
    from .kernel import scatter

    products = scatter.gram(lines.reshape(-1, lines.shape[-1]), threads)
    images, count = len(lines), len(products)
    by_image = products.reshape(images, -1, images, count // images)
    by_image -= by_image.mean(axis=0)
    by_image -= by_image.mean(axis=2, keepdims=True)
    return products
