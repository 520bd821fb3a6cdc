"""The one type that a stack of images has, whatever it was made from."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .executors import THREADS, Executor, Positions
from .metadata import Metadata
from .sources import Source


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """Images that are read or computed when they are indexed.

    `read_stack` gives one, and so does every call with ``lazy=True``. It indexes like an array, and
    gives NumPy arrays; ``np.asarray(stack)`` reads all of it.

    Attributes
    ----------
    metadata : Metadata
        All that is known beside the pixels, as one frozen value: names, labels, axes, sizes,
        channels and files.

    References
    ----------
    The fields of the metadata are in docs/recordings.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import read_stack
    >>> stack = read_stack([np.zeros((3, 8, 6))]).annotated(labels=["a", "b", "a"])
    >>> stack[stack.labels == "a"].shape
    (2, 8, 6)
    """

    source: Source
    metadata: Metadata = field(default_factory=Metadata)
    executor: Executor = THREADS

    def __post_init__(self) -> None:
        self.metadata.check_fits(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """(n, h, w), or (n, h, w, c) with up to 16 channels."""
        return self.source.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the pixels."""
        return self.source.dtype

    @property
    def ndim(self) -> int:
        """3, or 4 with channels."""
        return len(self.shape)

    @cached_property
    def names(self) -> list[str] | None:
        """Each image's file name, relative to its folder."""
        return None if self.metadata.names is None else list(self.metadata.names)

    @property
    def labels(self) -> NDArray[Any] | None:
        """One for each image, or None."""
        return self.metadata.labels

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """A pixel's height and width in micrometres."""
        return self.metadata.pixel_size

    def annotated(self, **changes: Any) -> Self:
        """Give the same images with other metadata.

        Parameters
        ----------
        **changes
            Fields of the metadata, such as ``labels``, ``pixel_size`` or ``channel_names``.

        Returns
        -------
        Stack
        """
        return replace(self, metadata=replace(self.metadata, **changes))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<lazy stack of shape {self.shape}, {self.dtype}>"

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for span in self.source.blocks(self.source.block_size()):
            yield from self[span]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A lazy stack cannot become an array without being read.")
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any, /) -> NDArray[Any]:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if first is Ellipsis or first is None:
            return np.asarray(self[:][index])
        if isinstance(first, slice):
            run = range(len(self))[first]
            rising = self._take(np.sort(np.arange(run.start, run.stop, run.step)))
            return rising[:: 1 if run.step > 0 else -1, *rest]
        wanted = self._positions(first)
        if wanted.ndim == 1 and not rest and np.all(np.diff(wanted) > 0):
            return self._take(wanted)
        distinct, places = np.unique(wanted, return_inverse=True)
        picked: NDArray[Any] = self._take(distinct)[places.reshape(wanted.shape), *rest]
        return picked

    def _take(self, positions: Positions) -> NDArray[Any]:
        if not positions.size:
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.executor.take(self.source, positions)

    def _positions(self, index: ArrayLike) -> Positions:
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
