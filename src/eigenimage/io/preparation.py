"""Any stack, turned grey or resized as it is read."""

from typing import TypeVar

import numpy as np

from ..core.arrays import numpy_dtype, to_host
from ..core.blocks import block_size
from ..core.stack import Stack, read
from .lazy import LazyStack, annotations
from .pixels import Pixels, Preparation

__all__ = ["Preparation", "prepare"]

S = TypeVar("S", bound=Stack)


def prepare(images: S, preparation: Preparation) -> S | LazyStack:
    """Return the images as `preparation` asks for them; untouched if they already are."""
    if preparation.shape_of(tuple(images.shape)) == tuple(images.shape):
        return images
    return PreparedStack(images, preparation)


class PreparedStack(LazyStack):
    def __init__(self, source: Stack, preparation: Preparation) -> None:
        super().__init__(
            preparation.shape_of(tuple(source.shape)),
            numpy_dtype(source),
            paths=getattr(source, "paths", ()),
            chunk=source.chunk if isinstance(source, LazyStack) else 1,
            **annotations(source),
        )
        self.preparation = preparation
        self._source = source
        if self.pixel_size:
            growth = np.divide(source.shape[1:3], self.shape[1:3])
            self.annotate(pixel_size=(growth * self.pixel_size).tolist())

    def read(self, start: int, stop: int) -> Pixels:
        # A block of small images may come from far more large ones than memory holds.
        step = block_size(self._source)
        parts = (slice(first, min(first + step, stop)) for first in range(start, stop, step))
        prepared = [self.preparation.apply(to_host(read(self._source, part))) for part in parts]
        return np.concatenate(prepared, dtype=self.dtype)
