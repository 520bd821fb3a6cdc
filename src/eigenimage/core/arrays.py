"""One way to handle NumPy, PyTorch, CuPy and Dask arrays, importing none that is not in use."""

import os
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = Any
"""An array of any library that follows the Array API."""

Floats: TypeAlias = NDArray[np.float64]


def is_dask(value: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(value, module.Array)


def is_device_array(value: object) -> bool:
    """Whether this is an array of another library than NumPy, which computes where it lies."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def namespace(array: Array) -> Any:
    """The Array API functions for this array."""
    if not is_device_array(array):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_host(array: Array) -> NDArray[Any]:
    """The array in NumPy, copied off its device if need be."""
    if not is_device_array(array):
        return np.asarray(array)
    from array_api_compat import is_cupy_array

    # Only their latest releases copy to the host through DLPack.
    if _is_torch(array):
        is_bfloat16 = numpy_dtype(array).itemsize != array.element_size()  # which NumPy lacks
        return np.asarray((array.float() if is_bfloat16 else array).numpy(force=True))
    return np.asarray(array.get()) if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def beside(values: Array, other: Array) -> Array:
    """The values in the library, on the device and in the dtype of `other`."""
    if not is_device_array(other):
        return np.asarray(to_host(values), dtype=other.dtype)
    if isinstance(values, np.ndarray):
        # PyTorch takes neither read-only nor reversed arrays, and Apple's GPUs take no float64.
        values = values.astype(numpy_dtype(other), order="C")
    return namespace(other).asarray(values, dtype=other.dtype, device=other.device)


def moved_to(values: NDArray[Any], other: Array) -> Array:
    """The values on the device of `other`, if it has one, in their own dtype."""
    if not is_device_array(other):
        return values
    return namespace(other).asarray(np.array(values), device=other.device)


def has_float64(array: Array) -> bool:
    xp = namespace(array)
    return xp is np or "float64" in xp.__array_namespace_info__().dtypes(device=array.device)


def in_float64(values: Array, copy: bool = False) -> Array:
    """The values in float64, which moves them to the host if their device has none."""
    if not has_float64(values):
        return to_host(values).astype(np.float64)
    xp = namespace(values)
    return xp.astype(values, xp.float64, copy=copy)


def numpy_dtype(array: Array) -> np.dtype[Any]:
    """The NumPy dtype that holds this array's values."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    name = str(array.dtype).rpartition(".")[2]
    return np.dtype("float32" if name == "bfloat16" else name)


def float_dtype(array: Array) -> np.dtype[Any]:
    """The dtype of results: float32 where that holds every pixel exactly, else float64."""
    exact = np.can_cast(numpy_dtype(array), np.float32)
    return np.dtype(np.float32 if exact else np.float64)


def centred(block: Array, origin: Array, dtype: DTypeLike | None = None) -> Array:
    """`block − origin` as a new contiguous array, by default in the block's `float_dtype`."""
    xp = namespace(block)
    floats = getattr(xp, np.dtype(dtype or float_dtype(block)).name)
    if xp is np:
        values = block.astype(floats, order="C")
    elif _is_torch(block) and block.dtype != xp.bool:  # cast, permute and subtract in one pass
        values = xp.empty(block.shape, dtype=floats, device=block.device)
        return xp.sub(block, beside(origin, values), out=values)
    else:
        values = xp.reshape(xp.astype(xp.reshape(block, (-1,)), floats), block.shape)
    values -= beside(origin, values)
    return values


def matmul(left: Array, right: Array) -> Array:
    """left @ right in the precision of their dtype, whatever the user lets a GPU round away."""
    if _is_torch(left):
        from .torch_precision import full_precision

        with full_precision(left.device):
            return left @ right
    if is_device_array(left) and os.environ.get("CUPY_TF32", "0") != "0":  # CuPy's only switch
        return beside(in_float64(left) @ in_float64(right), left)
    return left @ right


def leaves_float32(images: Array, squares: Array) -> bool:
    """Whether these sums of the images' squares overflowed or underflowed, and need float64."""
    if numpy_dtype(images).kind != "f" or float_dtype(images) != np.float32:
        return False
    return not 1e-25 < float(namespace(squares).max(squares)) < 1e30


def _is_torch(array: Array) -> bool:
    module = sys.modules.get("torch")
    return module is not None and isinstance(array, module.Tensor)


def require_memory(size: int, purpose: str, advice: str) -> None:
    """Refuse a job before it allocates `size` bytes that the machine does not have."""
    if size < 2**28:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise MemoryError(
            f"{purpose} would need {size / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is free. {advice}"
        )
