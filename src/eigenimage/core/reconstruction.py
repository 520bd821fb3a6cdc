"""A stack's reconstruction, made as it is read, and measured on the way."""

from functools import partial
from typing import Any

import numpy as np

from .arrays import Array, is_dask, to_host
from .basis import Basis
from .blocks import derive
from .pixels import to_dtype
from .quality import Meter, psnr
from .stack import Stack


class Reconstruction:
    """`images` is lazy, and rounded and clipped to `dtype`. Read it once, then ask for `psnr`."""

    def __init__(self, basis: Basis, originals: Stack, dtype: np.dtype[Any]) -> None:
        self._originals = basis.checked(originals)
        # A cluster's workers cannot reach a meter here, so they measure in a pass of their own.
        self._meter = None if is_dask(originals) else Meter(originals)
        rebuild = partial(_rebuild, basis.without_history(), dtype, self._meter)
        self.images = derive(self._originals, rebuild, basis.mean.shape, dtype)

    def psnr(self) -> float:
        return self._meter.psnr if self._meter else psnr(self._originals, self.images)


def _rebuild(basis: Basis, dtype: np.dtype[Any], meter: Meter | None, block: Array) -> Array:
    result = to_dtype(to_host(basis.reconstruct(block)), dtype)
    if meter:
        meter.add(to_host(block), result)
    return result
