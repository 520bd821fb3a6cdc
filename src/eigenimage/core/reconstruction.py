"""A stack's reconstruction in pixels, measured on the way so that it takes no second pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .arrays import to_host
from .basis import Basis
from .blocks import blocks_of
from .gaps import Gaps
from .missing import Filler, Gapped
from .pixels import Pixels, to_dtype
from .projector import Projector
from .quality import Distortion, fixed_range
from .sizes import pieces
from .stack import Stack


class Reconstruction:
    """Read `blocks` once, and then ask for `psnr`."""

    def __init__(
        self, basis: Basis, originals: Stack, dtype: np.dtype[Any], residual: bool = False
    ) -> None:
        self._originals, self._error = basis.checked(originals), Distortion()
        projector = basis.projector(self._originals)
        self._rebuild = partial(_rebuild, projector, basis.filler, basis.unseen, dtype, residual)

    @contextmanager
    def blocks(self) -> Iterator[Iterator[Pixels]]:
        """The images with their gaps filled, rounded and clipped to the dtype.

        Or else the `residual`: the originals less those, with NaN in the gaps.
        """

        def counted(result: tuple[Pixels, Distortion]) -> Pixels:
            self._error += result[1]
            return result[0]

        stack = self._originals
        with stack.executor.map(self._rebuild, Gapped(stack), blocks_of(stack)) as results:
            yield map(counted, results)

    @property
    def psnr(self) -> float:
        return self._error.psnr(fixed_range(self._originals.dtype))


def _rebuild(
    projector: Projector,
    filler: Filler,
    unseen: Gaps | None,
    dtype: np.dtype[Any],
    residual: bool,
    source: Any,
    span: slice,
) -> tuple[Pixels, Distortion]:
    block, gaps = source.read_filled(span, filler, unseen)
    rebuilt = np.empty(block.shape, dtype)
    for piece in pieces(block, projector.piece):
        rebuilt[piece] = to_dtype(to_host(projector.reconstruct(block[piece, ...])), dtype)
    error = Distortion.between(to_host(block), rebuilt, gaps)
    if residual:
        np.subtract(to_host(block), rebuilt, out=rebuilt)
        np.copyto(rebuilt, np.nan, where=False if gaps is None else gaps)
    return rebuilt, error
