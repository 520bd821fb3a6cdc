"""A stack's labels, and the mean image of each."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, cast_like, centred, float_dtype, matmul, namespace, to_host
from .blocks import blocks_of
from .sizes import pieces
from .sources import Source
from .stack import Stack


class Labelling(NamedTuple):
    codes: NDArray[np.intp]
    """Each image's label, numbered from 0."""
    sizes: NDArray[np.intp]
    """The images of each label."""

    @classmethod
    def of(cls, stack: Stack) -> Labelling:
        if stack.labels is None:
            raise ValueError(
                "This method learns from labels. Give them (--labels), "
                "or keep each label's images in a subfolder."
            )
        _, codes, sizes = np.unique(stack.labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise ValueError("This method needs two or more labels, but the images have 1 class.")
        return cls(codes, sizes)

    @property
    def degrees_of_freedom(self) -> int:
        """Of the scatter within the labels."""
        return max(1, len(self.codes) - len(self.sizes))


def label_means(stack: Stack, mean: Floats, labels: Labelling) -> Floats:
    """Each label's mean less the `mean`, times the root of its size, so that MᵀM is S_b."""
    origin = mean.astype(float_dtype(stack))
    sums = np.multiply.outer(labels.sizes, origin - mean)
    task = partial(_label_sums, labels.codes, origin)
    with stack.executor.map(task, stack.source, blocks_of(stack)) as blocks:
        for present, own in (piece for block in blocks for piece in block):
            sums[present] += own.reshape(-1, *mean.shape)
    return np.asarray((sums.T / np.sqrt(labels.sizes)).T)


def _label_sums(
    codes: NDArray[np.intp], origin: Floats, source: Source, span: slice
) -> list[tuple[NDArray[np.intp], Floats]]:
    block, sums = source.read(span), []
    for piece in pieces(block):
        own = codes[span][piece]
        rows: Array = namespace(block).reshape(centred(block[piece, ...], origin), (len(own), -1))
        present = np.unique(own)
        sums.append((present, to_host(matmul(cast_like(np.equal.outer(present, own), rows), rows))))
    return sums
