"""One way to handle NumPy, PyTorch, CuPy and Dask arrays, importing none that is not in use."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
    from array_api_compat import is_cupy_array, is_torch_array

    # Only their latest releases copy to the host through DLPack.
    if is_torch_array(array):
        is_bfloat16 = numpy_dtype(array).itemsize != array.element_size()  # which NumPy lacks
        return np.asarray((array.float() if is_bfloat16 else array).numpy(force=True))
    return np.asarray(array.get()) if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def beside(values: Array, other: Array) -> Array:
    """The values in the library, on the device and in the dtype of `other`."""
    if not is_device_array(other):
        return np.asarray(values, dtype=other.dtype)
    if isinstance(values, np.ndarray):
        values = values.copy()  # PyTorch takes neither read-only nor reversed arrays
    return namespace(other).asarray(values, dtype=other.dtype, device=other.device)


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


def centred(block: Array, origin: Array) -> Array:
    """`block − origin`, as a new array in the floats that products are taken in.

    Devices use float64, which no TF32 setting can coarsen.
    """
    if is_device_array(block):
        xp = namespace(block)
        values = xp.astype(block, xp.float64, copy=False)
        return values - beside(origin, values)
    values = block.astype(float_dtype(block), order="C")
    values -= beside(origin, values)
    return values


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
