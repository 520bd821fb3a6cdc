"""The lazy stack: a format says how to read a run of images, and gets array indexing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..core.arrays import is_device_array, require_memory
from ..core.blocks import block_size, collect
from ..core.stack import spans
from ..core.threads import map_threads
from .atomic import StrPath
from .pixels import Pixels, Preparation

LARGEST_CHUNK = 2**24
"""In bytes. A file's own chunks are honoured up to this size."""


class LazyStack(ABC):
    """Images that stay in their files until they are indexed.

    Attributes:
        names: each image's file name, relative to its folder, or None.
        labels: an array with a label for each image, or None.
        pixel_size: a pixel's height and width in micrometres, or None.
        chunk: how many images are cheapest to read at once.
        paths: the files and folders behind the stack, which no output may replace.
        preparation: what is done to each image as it is read.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        *,
        paths: Iterable[StrPath] = (),
        chunk: int = 1,
        names: Iterable[str] | None = None,
        labels: ArrayLike | None = None,
        pixel_size: Sequence[float] | None = None,
    ) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.paths = tuple(Path(path).absolute() for path in paths)
        self.chunk = chunk
        self.preparation = Preparation()
        self.names: list[str] | None = None
        self.labels: NDArray[Any] | None = None
        self.pixel_size: tuple[float, float] | None = None
        self.annotate(names=names, labels=labels, pixel_size=pixel_size)

    def annotate(
        self,
        names: Iterable[str] | None = None,
        labels: ArrayLike | None = None,
        pixel_size: Sequence[float] | None = None,
    ) -> None:
        """Set those of the names, labels and pixel size that are given."""
        if names is not None:
            self.names = list(map(str, names))
        if labels is not None:
            self.labels = np.array(labels)
        if pixel_size is not None:
            height, width = map(float, pixel_size)
            usable = 0 < height < math.inf and 0 < width < math.inf
            self.pixel_size = (height, width) if usable else None
        check_counts(len(self), names=self.names, labels=self.labels)

    @abstractmethod
    def read(self, start: int, stop: int) -> Pixels:
        """Return a new array of these images, 0 <= start < stop <= n. Threads may call at once."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Pixels]:
        for span in spans(len(self), block_size(self)):
            yield from self.read(span.start, span.stop)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        if copy is False:
            raise ValueError("A lazy stack cannot become an array without being read.")
        return np.asarray(collect(self), dtype)

    def __repr__(self) -> str:
        return f"<lazy stack of shape {self.shape}, {self.dtype}>"

    def __getitem__(self, index: Any, /) -> Pixels:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if first is Ellipsis or first is None:
            return np.asarray(self[:][index])
        if isinstance(first, slice):
            run = range(len(self))[first]
            if run.step == 1 and 0 < len(run) <= block_size(self):
                images = self.read(run.start, run.stop)
            else:
                images = self._gather(np.arange(run.start, run.stop, run.step))
            return images[:, *rest]
        wanted = self._positions(first)
        if wanted.ndim == 1 and not rest and np.all(np.diff(wanted) > 0):
            return self._gather(wanted)
        distinct, places = np.unique(wanted, return_inverse=True)
        picked: Pixels = self._gather(distinct)[places.reshape(wanted.shape), *rest]
        return picked

    def _positions(self, index: ArrayLike) -> NDArray[np.intp]:
        wanted, count = np.asarray(index), len(self)
        if wanted.dtype == bool and wanted.shape == (count,):
            return np.flatnonzero(wanted)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise IndexError(f"Index a stack by integers, a slice or a mask of {count} booleans.")
        wanted = wanted.astype(np.intp)
        outside = wanted[(wanted < -count) | (wanted >= count)]
        if outside.size:
            raise IndexError(f"There is no image {outside[0]} in a stack of {count}.")
        return np.asarray(wanted % count)

    def _gather(self, positions: NDArray[np.intp]) -> Pixels:
        """Read distinct, ordered positions: each run of neighbours, and each chunk, once."""
        if positions.size > 1 and positions[0] > positions[1]:
            return self._gather(positions[::-1])[::-1]
        shape = (len(positions), *self.shape[1:])
        size = math.prod(shape) * self.dtype.itemsize
        require_memory(size, f"An array shaped {shape}", "Take fewer images at a time.")
        images = np.empty(shape, self.dtype)
        gaps = (np.diff(positions) > 1) & (np.diff(positions // self.chunk) > 0)
        new_block = np.diff(positions // block_size(self)) > 0

        def fill(places: slice) -> None:
            for run in _cut(places, gaps):
                first, last = int(positions[run.start]), int(positions[run.stop - 1])
                found = self.read(first, last + 1)
                whole = len(found) == run.stop - run.start
                images[run] = found if whole else found[positions[run] - first]

        if positions.size:
            map_threads(fill, _cut(slice(0, len(positions)), new_block))
        return images


def _cut(places: slice, breaks: NDArray[np.bool_]) -> list[slice]:
    """Cut a run after each of its places at which `breaks` is true."""
    inner = np.flatnonzero(breaks[places.start : places.stop - 1]) + places.start + 1
    return [slice(*edges) for edges in pairwise([places.start, *inner.tolist(), places.stop])]


class LoadedStack(LazyStack):
    """The stack of a file that had to be decoded whole."""

    def __init__(self, images: Pixels, path: Path) -> None:
        super().__init__(images.shape, images.dtype, paths=[path])
        self._images = images

    def read(self, start: int, stop: int) -> Pixels:
        return self._images[start:stop].astype(self.dtype, order="C")


def annotations(stack: object) -> dict[str, Any]:
    """Those of its names, labels and pixel size that a stack has, as lists."""
    if is_device_array(stack):  # A tensor's `names` are those of its axes.
        return {}
    found = {key: getattr(stack, key, None) for key in ("names", "labels", "pixel_size")}
    return {
        key: value.tolist() if isinstance(value, np.ndarray) else list(value)
        for key, value in found.items()
        if isinstance(value, list | tuple | np.ndarray)  # xarray offers attributes of any meaning
    }


def check_counts(count: int, **lists: Any) -> None:
    for key in ("names", "labels"):
        if lists.get(key) is not None and len(lists[key]) != count:
            raise ValueError(f"there are {len(lists[key])} {key} for {count} images.")
