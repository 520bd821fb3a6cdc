"""The kernel where a fit spends its time: Σ AAᵀ and Σ AᵀA over a block of matrices."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Floats, centred, is_device_array, namespace, numpy_dtype
from .blocks import CACHE_PIXELS
from .stack import images_in, spans

Side: TypeAlias = Literal["columns", "rows"]

MIDPOINT = 128
"""The origin that makes 8-bit pixels int8."""
EXACT_DEPTH = 2**10
"""Products of int8 reach 2¹⁴, so float32 adds this many without rounding."""
FLOAT_DEPTH = 2**12
"""Longer float32 sums begin to drift."""
INTEGER_DEPTH = 2**16
"""NumKong's int32 sums wrap silently at twice this many products."""


@cache
def has_integer_dot_product() -> bool:
    """Whether the CPU multiplies bytes faster than floats. With AVX2 alone it does not."""
    import numkong

    found = numkong.get_capabilities()
    return any(found.get(name) for name in ("icelake", "alder", "sierra", "neonsdot"))


def sums_and_scatters(planes: Array, origin: Floats | None, sides: tuple[Side, ...]) -> list[Array]:
    """ΣA, then the scatter of each side, in float64, for A = planes − origin.

    `planes` is (n, c, h, w). No origin stands for `MIDPOINT`, and multiplies uint8 exactly.
    """
    xp = namespace(planes)
    h, w = planes.shape[2:]
    totals = [0.0] * (1 + len(sides))
    for groups in _grouped(planes, sides, as_bytes=origin is None):
        # With images inside rows, one copy serves both sides: (groups, h, images, c, w).
        laid = _centre(xp.permute_dims(groups, (0, 3, 1, 2, 4)), origin)
        totals[0] += _sum_images(laid)
        for index, side in enumerate(sides, start=1):
            if side == "columns":
                totals[index] += gram(xp.reshape(laid, (laid.shape[0], h, -1)))
            else:
                totals[index] += gram(xp.reshape(laid, (laid.shape[0], -1, w)).mT)
    return totals


def _grouped(planes: Array, sides: tuple[Side, ...], as_bytes: bool) -> Iterator[Array]:
    """Views shaped (groups, images, c, h, w), where each group becomes one product.

    A CPU takes a cache's worth at a time, and a device all at once.
    """
    count, channels, h, w = planes.shape
    size = max(h if side == "columns" else w for side in sides)
    depth = channels * max(w if side == "columns" else h for side in sides)
    if is_device_array(planes):
        at_once, longest = count, EXACT_DEPTH
    else:
        at_once = images_in(max(CACHE_PIXELS, 4 * size**2), planes.shape)
        byte_depth = INTEGER_DEPTH if as_bytes and has_integer_dot_product() else EXACT_DEPTH
        longest = byte_depth if as_bytes else FLOAT_DEPTH
    group = min(count, at_once, max(1, longest // depth))
    whole = count - count % group
    for span in spans(whole, at_once - at_once % group):
        yield namespace(planes).reshape(planes[span, ...], (-1, group, channels, h, w))
    if whole < count:
        yield planes[whole:, ...][None, ...]


def _centre(laid: Array, origin: Floats | None) -> Array:
    if origin is not None:
        return centred(laid, origin.transpose(1, 0, 2)[:, None])
    if not is_device_array(laid):
        signed = (laid ^ MIDPOINT).view(np.int8)
        return signed.astype(np.int8 if has_integer_dot_product() else np.float32, order="C")
    # Eight bits are exact in half precision and in TF32, so tensor cores lose nothing.
    xp = namespace(laid)
    narrow = xp.float16 if getattr(laid, "is_cuda", False) else xp.float32
    values = xp.astype(xp.reshape(laid, (-1,)), narrow)
    values -= MIDPOINT
    return xp.reshape(values, laid.shape)


def _sum_images(laid: Array) -> Array:
    """Sum (groups, h, images, c, w) into (c, h, w)."""
    xp = namespace(laid)
    groups, h, count, channels, w = laid.shape
    if is_device_array(laid):
        sums = xp.sum(laid, axis=2, dtype=xp.result_type(laid, xp.float32))
    elif laid.dtype == np.int8:
        sums = laid.sum(axis=2, dtype=np.int16 if count <= 256 else np.int32)
    else:  # a product, because NumPy is slow to sum a middle axis
        sums = np.ones(count, laid.dtype) @ laid.reshape(groups * h, count, -1)
        sums = sums.reshape(groups, h, channels, w)
    return xp.permute_dims(_sum_groups(sums), (1, 0, 2))


def gram(rows: Array) -> Array:
    """Σ X Xᵀ in float64, for matrices X shaped (groups, size, depth)."""
    xp, dtype = namespace(rows), numpy_dtype(rows)
    if dtype == np.int8:
        return sum(map(_integer_gram, rows))
    if dtype == np.float16:  # PyTorch's own call, as the Array API would round the sums to half
        return _sum_groups(xp.bmm(rows, rows.mT, out_dtype=xp.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        products = rows @ rows.mT
    if xp is np and has_left_float32(products.diagonal(0, 1, 2)):
        return gram(rows.astype(np.float64))
    return _sum_groups(products)


def has_left_float32(squares: NDArray[Any]) -> bool:
    """Whether these sums of squares overflowed or underflowed, and must be redone in float64."""
    return squares.dtype == np.float32 and not 1e-25 < squares.max() < 1e30


def _sum_groups(terms: Array) -> Array:
    xp = namespace(terms)
    wide = xp.astype(terms, xp.float64, copy=False)
    return wide[0, ...] if terms.shape[0] == 1 else xp.sum(wide, axis=0)


def _integer_gram(rows: NDArray[Any]) -> Floats:
    import numkong

    upper = np.zeros((len(rows), len(rows)))
    for span in spans(rows.shape[1], INTEGER_DEPTH):
        upper += np.asarray(numkong.dots_symmetric(np.ascontiguousarray(rows[:, span])))
    return np.where(np.tri(len(rows), dtype=bool), upper.T, upper)  # only that half is filled
