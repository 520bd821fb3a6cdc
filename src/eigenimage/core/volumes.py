"""A hyperstack's planes as one sample for each time point, such as its volume, and back."""

from dataclasses import replace

from .arrays import Array, namespace
from .metadata import Metadata
from .sources import Derived, Source
from .stack import Stack


def depth_of(stack: Stack) -> int:
    """The planes along the innermost axis that the stack states, or 0 if it states none."""
    return stack.metadata.axes[-1].size if stack.metadata.axes else 0


def as_volumes(stack: Stack) -> Stack:
    """(n · depth, h, w, ...) as (n, depth, h, w, ...)."""
    depth, metadata = depth_of(stack), stack.metadata
    mask = metadata.missing and _Volumes(metadata.missing, depth)
    labels = None if metadata.labels is None else metadata.labels[::depth]
    names = metadata.names and metadata.names[::depth]
    metadata = replace(metadata, names=names, labels=labels, axes=metadata.axes[:-1], missing=mask)
    return Stack(_Volumes(stack.source, depth), metadata, stack.executor)


def as_planes(volumes: Stack, metadata: Metadata) -> Stack:
    """(n, depth, h, w, ...) as (n · depth, h, w, ...), which the metadata is of."""
    return Stack(_Planes(volumes.source), replace(metadata, missing=None), volumes.executor)


class _Volumes(Derived):
    block_size, blocks = Source.block_size, Source.blocks

    def __init__(self, planes: Source, depth: int) -> None:
        super().__init__((planes.shape[0] // depth, depth, *planes.shape[1:]), planes.dtype, planes)
        self.chunk = -(-planes.chunk // depth)

    def reach(self, span: slice) -> slice:
        return slice(span.start * self.shape[1], span.stop * self.shape[1])

    def read(self, span: slice) -> Array:
        planes = self.inputs[0].read(self.reach(span))
        return namespace(planes).reshape(planes, (-1, *self.shape[1:]))


class _Planes(Derived):
    block_size, blocks = Source.block_size, Source.blocks

    def __init__(self, volumes: Source) -> None:
        count, self._depth, *plane = volumes.shape
        super().__init__((count * self._depth, *plane), volumes.dtype, volumes)
        self.chunk = volumes.chunk * self._depth

    def reach(self, span: slice) -> slice:
        return slice(span.start // self._depth, -(-span.stop // self._depth))

    def read(self, span: slice) -> Array:
        volumes = self.inputs[0].read(self.reach(span))
        first = span.start % self._depth
        planes = namespace(volumes).reshape(volumes, (-1, *self.shape[1:]))
        return planes[first : first + span.stop - span.start, ...]
