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
"""The origin for 8-bit pixels, which makes them int8."""
EXACT_DEPTH = 2**10
"""Products of int8 reach 2¹⁴, so float32 adds this many without rounding."""
INTEGER_DEPTH = 2**16
"""NumKong's int32 sums wrap silently at twice this many products."""


@cache
def has_integer_dot_product() -> bool:
    """Whether the CPU multiplies bytes faster than floats. With AVX2 alone it does not."""
    import numkong

    found = numkong.get_capabilities()
    return any(found.get(name) for name in ("icelake", "alder", "sierra", "neonsdot"))


def sums_and_scatters(planes: Array, origin: Floats, sides: tuple[Side, ...]) -> list[Array]:
    """ΣA, then the scatter of each side, in float64, for A = planes − origin.

    `planes` is (n, c, h, w). For uint8, whose origin must be `MIDPOINT`, the results are exact.
    """
    xp = namespace(planes)
    count, channels, h, w = planes.shape
    depth = max(w if side == "columns" else h for side in sides)
    group = max(1, EXACT_DEPTH // (depth * channels))
    integers = numpy_dtype(planes) == np.uint8 and xp is np and has_integer_dot_product()
    if integers:
        group = max(group, images_in(2 * CACHE_PIXELS, planes.shape))
    piece = count if is_device_array(planes) else images_in(CACHE_PIXELS, planes.shape)

    totals = [0.0] * (1 + len(sides))
    for groups in _grouped(planes, group, max(1, piece // group)):
        # With images inside rows, one copy serves both sides: (groups, h, images, c, w).
        laid = _centre(xp.permute_dims(groups, (0, 3, 1, 2, 4)), origin, integers)
        batch = laid.shape[0]
        totals[0] += _sum_images(laid)
        for index, side in enumerate(sides, start=1):
            if side == "columns":
                totals[index] += gram(xp.reshape(laid, (batch, h, -1)))
            else:
                totals[index] += gram(xp.reshape(laid, (batch, -1, w)).mT)
    return totals


def _grouped(planes: Array, group: int, batch: int) -> Iterator[Array]:
    """Views shaped (up to `batch`, `group`, c, h, w), and then one of the images left over."""
    xp = namespace(planes)
    whole = planes.shape[0] // group * group
    for span in spans(whole, group * batch):
        yield xp.reshape(planes[span, ...], (-1, group, *planes.shape[1:]))
    if whole < planes.shape[0]:
        yield planes[whole:, ...][None, ...]


def _centre(laid: Array, origin: Floats, integers: bool) -> Array:
    if numpy_dtype(laid) != np.uint8:
        return centred(laid, origin.transpose(1, 0, 2)[:, None])
    if not is_device_array(laid):
        signed = (laid ^ MIDPOINT).view(np.int8)
        return signed.astype(np.int8 if integers else np.float32, order="C", copy=False)
    # Eight bits are exact in half precision and in TF32, so tensor cores lose nothing.
    xp = namespace(laid)
    narrow = xp.float16 if getattr(laid, "is_cuda", False) else xp.float32
    values = xp.astype(xp.reshape(laid, (-1,)), narrow)
    values -= MIDPOINT
    return xp.reshape(values, laid.shape)


def _sum_images(laid: Array) -> Array:
    """Sum (groups, h, images, c, w) into (c, h, w)."""
    xp = namespace(laid)
    if is_device_array(laid):
        wide = xp.float64 if laid.dtype == xp.float64 else xp.float32
        sums = xp.sum(laid, axis=2, dtype=wide)
    elif laid.dtype == np.int8:
        sums = laid.sum(axis=2, dtype=np.int16 if laid.shape[2] <= 256 else np.int32)
    else:  # a product, because NumPy is slow to sum a middle axis
        batch, h, count, channels, w = laid.shape
        sums = np.ones(count, laid.dtype) @ laid.reshape(batch * h, count, channels * w)
        sums = sums.reshape(batch, h, channels, w)
    return xp.permute_dims(_sum_groups(sums), (1, 0, 2))


def gram(rows: Array) -> Array:
    """Σ X Xᵀ in float64, for matrices X shaped (batch, size, depth)."""
    xp = namespace(rows)
    if numpy_dtype(rows) == np.int8:
        return _integer_gram(rows)
    if numpy_dtype(rows) == np.float16:  # the Array API would round the products' sums to half
        return _sum_groups(xp.bmm(rows, rows.mT, out_dtype=xp.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        products = rows @ rows.mT
    if (
        xp is np
        and rows.dtype == np.float32
        and not 1e-25 < products.diagonal(0, 1, 2).max() < 1e35
    ):
        return gram(rows.astype(np.float64))  # squares have left float32's range
    return _sum_groups(products)


def _sum_groups(terms: Array) -> Array:
    xp = namespace(terms)
    if terms.shape[0] == 1:
        return xp.astype(terms[0, ...], xp.float64, copy=False)
    return xp.sum(terms, axis=0, dtype=xp.float64)


def _integer_gram(rows: NDArray[Any]) -> Floats:
    import numkong

    upper = np.zeros((rows.shape[1],) * 2)
    for matrix in rows:
        for span in spans(matrix.shape[1], INTEGER_DEPTH):
            upper += np.asarray(numkong.dots_symmetric(np.ascontiguousarray(matrix[:, span])))
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)  # only that half is filled
