"""Computed values back as pixels."""

from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Pixels = NDArray[Any]


def to_dtype(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Cast to `dtype`, rounding and clipping to its range, so that nothing wraps."""
    dtype = cast(np.dtype[Any], np.dtype(dtype))
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind == "f":
        return values.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if values.dtype.kind == "f":
        values = np.rint(values, dtype=np.result_type(values, dtype))
        # The largest 64-bit integer rounds up as a float, and would wrap.
        high = int(np.nextafter(high, 0)) if dtype.itemsize == 8 else high
    return values.clip(low, high).astype(dtype)
