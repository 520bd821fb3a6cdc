"""ΣA, Σ AAᵀ and Σ AᵀA in the Array API: for devices and small jobs, and as the kernel's oracle."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from .arrays import (
    Array,
    centred,
    in_float64,
    is_device_array,
    leaves_float32,
    matmul,
    namespace,
    numpy_dtype,
    to_host,
)
from .fold import LEAST_PRODUCT, unfolded
from .pixels import Pixels
from .sizes import CACHE_PIXELS, images_in, spans

type Side = Literal["columns", "rows"]
BOTH_SIDES: tuple[Side, ...] = ("columns", "rows")

MIDPOINT = 128
"""The origin of uint8 pixels, about which their products are smallest."""
EXACT_DEPTH = 2**10
"""Those products reach 2¹⁴, so float32 adds this many without rounding."""
FLOAT_DEPTH = 2**12
"""Longer float32 sums begin to drift."""


def sums_and_scatters(planes: Array, origin: Pixels, sides: tuple[Side, ...]) -> list[Array]:
    """ΣA and the scatter of each side, in float64, for A = planes (n, c, h, w) − origin."""
    xp = namespace(planes)
    h, w = planes.shape[2:]
    # Eight bits are exact in half precision, which NVIDIA's tensor cores multiply fastest.
    is_half = numpy_dtype(planes) == np.uint8 and getattr(planes, "is_cuda", False)
    totals: list[Any] = [None] * (1 + len(sides))
    for groups in _grouped(planes, sides):
        # As (groups, h, images, c, w): with images inside rows, one copy serves both sides.
        laid = centred(
            xp.permute_dims(groups, (0, 3, 1, 2, 4)),
            origin.transpose(1, 0, 2)[:, None],
            np.float16 if is_half else None,
        )
        rows = {"columns": xp.reshape(laid, (laid.shape[0], h, -1))}
        rows["rows"] = xp.reshape(laid, (laid.shape[0], -1, w)).mT
        for index, side in enumerate(sides, start=1):
            totals[index] = _add_groups(totals[index], _products(rows[side]))
        totals[0] = _add_groups(totals[0], _sum_images(laid))
    if leaves_float32(planes, namespace(totals[1]).linalg.diagonal(totals[1])):
        return sums_and_scatters(in_float64(planes), origin, sides)
    return totals


def gram(rows: Array) -> Array:
    """X Xᵀ in float64, for floats X shaped (size, depth); or its sum over a first axis."""
    products = _add_groups(None, _products(rows[None, ...] if rows.ndim == 2 else rows))
    if leaves_float32(rows, namespace(products).linalg.diagonal(products)):
        return gram(in_float64(rows))
    return products


def scatter_along(tensor: Array, axis: int) -> Array:
    """The scatter, in float64, of the lines of a tensor of floats along one axis."""
    length = tensor.shape[axis]
    after = math.prod(tensor.shape[axis + 1 :])
    if after < 4 * length or length**2 * after < LEAST_PRODUCT:  # a copy is then the quicker
        return gram(unfolded(tensor, axis))
    return gram(namespace(tensor).reshape(tensor, (-1, length, after)))


def _grouped(planes: Array, sides: tuple[Side, ...]) -> Iterator[Array]:
    """Views shaped (groups, images, c, h, w), where each group becomes one product.

    A CPU takes a cache's worth at a time, and a device all at once.
    """
    count, channels, h, w = planes.shape
    size = max(h if side == "columns" else w for side in sides)
    depth = channels * max(w if side == "columns" else h for side in sides)
    at_once = images_in(max(CACHE_PIXELS, 4 * size**2), planes.shape)
    at_once = count if is_device_array(planes) else at_once
    longest = EXACT_DEPTH if numpy_dtype(planes) == np.uint8 else FLOAT_DEPTH
    group = min(count, at_once, max(1, longest // depth))
    if group > 8:
        group -= group % 8  # tensor cores are several times slower on rows of any other length
    whole = count - count % group
    for span in spans(whole, at_once - at_once % group):
        yield namespace(planes).reshape(planes[span, ...], (-1, group, channels, h, w))
    if whole < count:
        yield planes[whole:, ...][None, ...]


def _sum_images(laid: Array) -> Array:
    """Sum (groups, h, images, c, w) into (groups, c, h, w)."""
    xp = namespace(laid)
    groups, h, count, channels, w = laid.shape
    if count == 1 and numpy_dtype(laid) != np.float16:
        sums = laid[:, :, 0, ...]
    elif is_device_array(laid):
        sums = xp.sum(laid, axis=2, dtype=xp.result_type(laid, xp.float32))
    else:  # a product, because NumPy is slow to sum a middle axis
        sums = np.ones(count, laid.dtype) @ xp.reshape(laid, (groups * h, count, -1))
        sums = xp.reshape(sums, (groups, h, channels, w))
    return xp.permute_dims(sums, (0, 2, 1, 3))


def _products(rows: Array) -> Array:
    """X Xᵀ, for X shaped (groups, size, depth)."""
    xp = namespace(rows)
    if numpy_dtype(rows) == np.float16:  # PyTorch's own call, as `@` would round the sums to half
        return xp.asarray(xp.bmm(rows, rows.mT, out_dtype=xp.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        return matmul(rows, rows.mT)


def _add_groups(total: Array | None, terms: Array) -> Array:
    """Add the terms along their first axis to a running total in float64."""
    if is_device_array(terms):
        wide = in_float64(terms)
        added = namespace(wide).sum(wide, axis=0)
        return added if total is None else total + added
    held = to_host(terms)  # added with no copy in float64 between
    if total is None:
        return np.asarray(held.sum(axis=0, dtype=np.float64))
    sums = to_host(total)
    sums += held[0] if len(held) == 1 else held.sum(axis=0, dtype=np.float64)
    return sums
