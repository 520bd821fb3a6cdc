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
    totals: list[Array] = [0.0] * (1 + len(sides))
    for groups in _grouped(planes, sides, as_bytes=origin is None):
        laid = _laid_out(groups, origin)
        totals[0] += _sum_bytes(groups) if origin is None and xp is np else _sum_images(laid)
        for index, side in enumerate(sides, start=1):
            if side == "columns":
                totals[index] += gram(xp.reshape(laid, (laid.shape[0], h, -1)))
            else:
                totals[index] += gram(xp.reshape(laid, (laid.shape[0], -1, w)).mT)
    if numpy_dtype(laid) == np.int8:
        totals[1:] = map(_mirrored, totals[1:])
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
    elif as_bytes and has_integer_dot_product():
        at_once, longest = images_in(4 * max(CACHE_PIXELS, size**2), planes.shape), INTEGER_DEPTH
    else:
        at_once = images_in(max(CACHE_PIXELS, 4 * size**2), planes.shape)
        longest = EXACT_DEPTH if as_bytes else FLOAT_DEPTH
    group = min(count, at_once, max(1, longest // depth))
    whole = count - count % group
    for span in spans(whole, at_once - at_once % group):
        yield namespace(planes).reshape(planes[span, ...], (-1, group, channels, h, w))
    if whole < count:
        yield planes[whole:, ...][None, ...]


def _laid_out(groups: Array, origin: Floats | None) -> Array:
    """Centred as (groups, h, images, c, w): with images inside rows, one copy serves both sides."""
    xp, order = namespace(groups), (0, 3, 1, 2, 4)
    if origin is not None:
        laid = xp.permute_dims(centred(groups, origin), order)
        return xp.reshape(xp.reshape(laid, (-1,)), laid.shape)
    if xp is np:
        signed = (groups ^ MIDPOINT).view(np.int8).transpose(order)
        return signed.astype(np.int8 if has_integer_dot_product() else np.float32, order="C")
    # Eight bits are exact in half precision and in TF32, so tensor cores lose nothing.
    laid = xp.permute_dims(groups, order)
    narrow = xp.float16 if getattr(laid, "is_cuda", False) else xp.float32
    values = xp.astype(xp.reshape(laid, (-1,)), narrow)
    values -= MIDPOINT
    return xp.reshape(values, laid.shape)


def _sum_bytes(groups: NDArray[np.uint8]) -> Floats:
    count = groups.shape[0] * groups.shape[1]
    sums: Floats = groups.sum(axis=(0, 1), dtype=np.min_scalar_type(255 * count)).astype(float)
    sums -= MIDPOINT * count
    return sums


def _sum_images(laid: Array) -> Array:
    """Sum (groups, h, images, c, w) into (c, h, w)."""
    xp = namespace(laid)
    groups, h, count, channels, w = laid.shape
    if is_device_array(laid):
        sums = xp.sum(laid, axis=2, dtype=xp.result_type(laid, xp.float32))
    else:  # a product, because NumPy is slow to sum a middle axis
        sums = np.ones(count, laid.dtype) @ laid.reshape(groups * h, count, -1)
        sums = sums.reshape(groups, h, channels, w)
    return xp.permute_dims(_sum_groups(sums), (1, 0, 2))


def gram(rows: Array) -> Array:
    """Σ X Xᵀ in float64, for X shaped (groups, size, depth). For int8, only the upper half."""
    xp, dtype = namespace(rows), numpy_dtype(rows)
    if dtype == np.int8:
        return _integer_gram(rows)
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


def _integer_gram(groups: NDArray[Any]) -> Floats:
    import numkong

    upper = np.zeros((groups.shape[1],) * 2)
    for rows in groups:
        for span in spans(rows.shape[1], INTEGER_DEPTH):
            upper += np.asarray(numkong.dots_symmetric(_contiguous(rows[:, span])))
    return upper


def _contiguous(rows: NDArray[Any]) -> NDArray[Any]:
    """Bytes are transposed half again as fast in strips that stay in the nearest cache."""
    size, depth = rows.shape
    if rows.flags.c_contiguous or not rows.flags.f_contiguous:
        return np.ascontiguousarray(rows)
    strip = max(length for length in range(1, 257) if depth % length == 0)
    return rows.T.reshape(-1, strip, size).mT.copy().transpose(1, 0, 2).reshape(size, depth)


def _mirrored(upper: Floats) -> Floats:
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
