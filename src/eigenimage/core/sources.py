"""Where a stack's pixels come from: an array, a file, or a function of other sources."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import Array, is_device_array, namespace, numpy_dtype, to_host
from .sizes import BLOCK_PIXELS, images_in, pieces, spans
from .threads import MOST_THREADS


class Source:
    """Images shaped (n, h, w) or (n, h, w, c), which threads may read at the same time."""

    chunk = 1
    """How many images are cheapest to read at once."""
    most_threads = MOST_THREADS
    """Fewer, if reading takes much memory."""
    is_resident = False
    """Whether the images are in memory, so that reading may give views of them."""
    inputs: tuple[Source, ...] = ()

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")

    def read(self, span: slice) -> Array:
        """These images, for 0 ≤ start < stop ≤ n: a new array, unless they are resident."""
        images = np.empty((span.stop - span.start, *self.shape[1:]), self.dtype)
        self.fill(images, span)
        return images

    def fill(self, out: NDArray[Any], span: slice) -> None:
        """Put them in `out`. A source defines this or `read`, and gets the other."""
        out[...] = to_host(self.read(span))

    def block_size(self, pixels: int = BLOCK_PIXELS) -> int:
        """The images in a block: about `pixels`, and a whole number of chunks."""
        size = images_in(pixels, self.shape)
        if self.chunk > 1:
            return max(1, size // self.chunk) * self.chunk
        # Equal blocks, a power of two of them, keep the threads busy to the end.
        blocks = 1 << (math.ceil(self.shape[0] / size) - 1).bit_length()
        return math.ceil(self.shape[0] / blocks)

    def blocks(self, size: int) -> list[slice]:
        return spans(self.shape[0], size)

    def check_unchanged(self) -> None:
        """Raise if a file behind these images is no longer the one that was opened."""


class Indexed(Source):
    """An array of NumPy or of a device, or a lazy one such as an HDF5 dataset."""

    def __init__(self, array: Any) -> None:
        super().__init__(array.shape, numpy_dtype(array))
        self.array = array
        self.is_resident = isinstance(array, np.ndarray) or is_device_array(array)

    def read(self, span: slice) -> Array:
        block: Array = self.array[span, ...] if self.is_resident else np.asarray(self.array[span])
        return block


class Repeated(Source):
    """One image, many times over."""

    def __init__(self, image: NDArray[Any], count: int) -> None:
        super().__init__((count, *image.shape), image.dtype)
        self.image = image

    def read(self, span: slice) -> NDArray[Any]:
        return np.broadcast_to(self.image, (span.stop - span.start, *self.image.shape))


class Derived(Source):
    """Images that are computed from those at the same places in other sources."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, *inputs: Source) -> None:
        super().__init__(shape, dtype)
        self.inputs, self.chunk = inputs, inputs[0].chunk
        self.most_threads = min(each.most_threads for each in inputs)

    def reach(self, span: slice) -> slice:
        """The images of the inputs that these depend on: more, where neighbours overlap."""
        return span

    def over(self, *inputs: Source) -> Self:
        """The same computation on stand-ins for its inputs."""
        other = copy(self)
        other.inputs = inputs
        return other

    def block_size(self, pixels: int = BLOCK_PIXELS) -> int:
        growth = math.prod(self.shape) / math.prod(self.inputs[0].shape)
        return self.inputs[0].block_size(int(pixels / max(1, growth)))

    def blocks(self, size: int) -> list[slice]:
        return self.inputs[0].blocks(size)

    def check_unchanged(self) -> None:
        for each in self.inputs:
            each.check_unchanged()


class Run(Derived):
    """Some images of a source: consecutive, or a step apart."""

    def __init__(self, source: Source, span: slice) -> None:
        self._places = range(source.shape[0])[span]
        super().__init__((len(self._places), *source.shape[1:]), source.dtype, source)
        self.is_resident = source.is_resident
        if self._places.step > 1:
            self.chunk = 1

    block_size, blocks = Source.block_size, Source.blocks

    def reach(self, span: slice) -> slice:
        return slice(self._places[span.start], self._places[span.stop - 1] + 1)

    def read(self, span: slice) -> Array:
        source, step = self.inputs[0], self._places.step
        if step == 1 or source.chunk > 1:  # a chunk would be decoded again for each image
            return source.read(self.reach(span))[::step, ...]
        images = [source.read(slice(at, at + 1)) for at in self._places[span]]
        return cast(Array, namespace(images[0]).concat(images))


class Mapped(Derived):
    """`function(block, out)` of each piece of a source. It may ignore `out`, which may be None."""

    def __init__(
        self,
        source: Source,
        function: Callable[[Array, NDArray[Any] | None], Array],
        image_shape: tuple[int, ...],
        dtype: DTypeLike,
        piece: int | None = None,
    ) -> None:
        super().__init__((source.shape[0], *image_shape), dtype, source)
        self._function, self._piece = function, piece

    def read(self, span: slice) -> Array:
        block = self.inputs[0].read(span)
        if len(pieces(block, self._piece or self.shape[0])) == 1:
            return self._function(block, None)
        return self._apply(block, np.empty((block.shape[0], *self.shape[1:]), self.dtype))

    def fill(self, out: NDArray[Any], span: slice) -> None:
        self._apply(self.inputs[0].read(span), out)

    def _apply(self, block: Array, out: NDArray[Any]) -> NDArray[Any]:
        for piece in pieces(block, self._piece or len(out)):
            out[piece] = to_host(self._function(block[piece, ...], out[piece]))
        return out
