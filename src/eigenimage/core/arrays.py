"""One way to handle NumPy, PyTorch and CuPy arrays, importing none that is not in use."""

import os
import sys
from typing import Any, Protocol, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Floats = NDArray[np.float64]


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...


class Array(Shaped, Protocol):
    """What we use of an array of NumPy, PyTorch, CuPy or any library that follows the Array API."""

    @property
    def ndim(self) -> int: ...
    @property
    def device(self) -> Any: ...
    @property
    def mT(self) -> Self: ...
    def __getitem__(self, index: Any, /) -> Self: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def __float__(self) -> float: ...
    def __neg__(self) -> Self: ...
    def __add__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __matmul__(self, other: Any, /) -> Self: ...


class Namespace(Protocol):
    """The Array API's functions. Those that keep an array's library say so."""

    def reshape[A: Array](self, array: A, shape: tuple[int, ...], /) -> A: ...
    def permute_dims[A: Array](self, array: A, axes: tuple[int, ...], /) -> A: ...
    def sum[A: Array](self, array: A, /, **options: Any) -> A: ...
    def astype[A: Array](self, array: A, dtype: Any, /, copy: bool = True) -> A: ...
    def asarray(self, values: Any, /, **options: Any) -> Array: ...
    def __getattr__(self, name: str) -> Any: ...


def is_device_array(value: object) -> bool:
    """Whether this is an array of another library than NumPy, which computes where it lies."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def namespace(array: Array) -> Namespace:
    """The Array API functions for this array."""
    if not is_device_array(array):
        return cast(Namespace, np)
    from array_api_compat import array_namespace

    return cast(Namespace, array_namespace(array))


def to_host(array: Any) -> NDArray[Any]:
    """The array in NumPy, copied off its device if need be."""
    if not is_device_array(array):
        return np.asarray(array)
    from array_api_compat import is_cupy_array

    # Only their latest releases copy to the host through DLPack.
    if _is_torch(array):
        is_bfloat16 = numpy_dtype(array).itemsize != array.element_size()  # which NumPy lacks
        return np.asarray((array.float() if is_bfloat16 else array).numpy(force=True))
    if is_cupy_array(array):
        return np.asarray(array.get())
    return np.require(np.from_dlpack(array, device="cpu"), requirements="W")  # callers add in place


def cast_like[A: Array](values: Array, other: A) -> A:
    """The values in the library, on the device and in the dtype of `other`."""
    if not is_device_array(other):
        return cast(A, np.asarray(to_host(values), dtype=other.dtype))
    if isinstance(values, np.ndarray):
        # PyTorch takes neither read-only nor reversed arrays, and Apple's GPUs take no float64.
        values = values.astype(numpy_dtype(other), order="C")
    return cast(A, namespace(other).asarray(values, dtype=other.dtype, device=other.device))


def moved_to(values: NDArray[Any], other: Array) -> Array:
    """The values on the device of `other`, if it has one, in their own dtype."""
    if not is_device_array(other):
        return values
    return namespace(other).asarray(np.array(values), device=other.device)


def has_float64(array: Array) -> bool:
    if not is_device_array(array):
        return True
    return "float64" in namespace(array).__array_namespace_info__().dtypes(device=array.device)


def in_float64(values: Array, copy: bool = False) -> Array:
    """The values in float64, which moves them to the host if their device has none."""
    if not has_float64(values):
        return to_host(values).astype(np.float64)
    xp = namespace(values)
    return xp.astype(values, xp.float64, copy=copy)


def numpy_dtype(array: Shaped) -> np.dtype[Any]:
    """The NumPy dtype that holds this array's values."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    name = str(array.dtype).rpartition(".")[2]
    return np.dtype("float32" if name == "bfloat16" else name)


def float_dtype(array: Shaped) -> np.dtype[Any]:
    """The dtype of results: float32 where that holds every pixel exactly, else float64."""
    exact = np.can_cast(numpy_dtype(array), np.float32)
    return np.dtype(np.float32 if exact else np.float64)


def centred[A: Array](block: A, origin: Array, dtype: DTypeLike | None = None) -> A:
    """`block − origin` as a new contiguous array, by default in the block's `float_dtype`."""
    xp = namespace(block)
    floats = getattr(xp, np.dtype(dtype or float_dtype(block)).name)
    values: A
    if isinstance(block, np.ndarray):
        values = cast(A, block.astype(floats, order="C"))
    elif _is_torch(block) and block.dtype != xp.bool:  # cast, permute and subtract in one pass
        values = xp.empty(block.shape, dtype=floats, device=block.device)
        xp.sub(block, cast_like(origin, values), out=values)
        return values
    else:
        values = xp.reshape(xp.astype(xp.reshape(block, (-1,)), floats), block.shape)
    values -= cast_like(origin, values)
    return values


def matmul[A: Array](left: A, right: Array) -> A:
    """left @ right in the precision of their dtype, whatever the user lets a GPU round away."""
    if _is_torch(left):
        from .torch_precision import full_precision

        with full_precision(left.device):
            return left @ right
    if is_device_array(left) and os.environ.get("CUPY_TF32", "0") != "0":  # CuPy's only switch
        return cast_like(in_float64(left) @ in_float64(right), left)
    return left @ right


def leaves_float32(images: Array, squares: Array) -> bool:
    """Whether these sums of the images' squares overflowed or underflowed, and need float64."""
    if numpy_dtype(images).kind != "f" or float_dtype(images) != np.float32:
        return False
    return not 1e-25 < float(namespace(squares).max(squares)) < 1e30


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether it is of this class, importing no library that the user has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _is_torch(array: Array) -> bool:
    return is_instance(array, "torch", "Tensor")
