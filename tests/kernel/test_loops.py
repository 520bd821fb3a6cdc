"""The compiled loops against float64 and the Array API route. `test_installs.py` runs these too."""

import ctypes
import math
import mmap
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eigenimage.core import gram
from eigenimage.core.kernel import projection, scatter
from eigenimage.core.kernel.vectors import LANES

shapes = st.tuples(
    st.integers(1, 40), st.sampled_from([1, 2, 3]), st.integers(1, 70), st.integers(1, 70)
)
sides = st.sampled_from([("columns",), ("rows",), ("columns", "rows")])


@pytest.fixture(scope="module", autouse=True)
def guarded_buffers():
    """End each buffer at a page that cannot be touched, so that a stray vector crashes the test."""

    def zeros(shape, dtype):
        size = (math.prod(shape) + 2 * LANES) * np.dtype(dtype).itemsize
        usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
        guard = ctypes.c_void_p(memory.ctypes.data + usable)
        assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        return np.ndarray(shape, dtype, memory, offset=usable - size)

    with pytest.MonkeyPatch.context() as patch:
        for module in (scatter, projection) if sys.platform != "win32" else ():
            patch.setattr(module, "aligned_zeros", zeros)
        yield


def sums(planes, origin, sides, may_round=False):
    total, *found, rounding = scatter.sums_and_scatters(planes, origin, sides, may_round)
    nothing = np.zeros(origin.shape)
    whole = [scatter.finished(s, side, nothing, 1) for s, side in zip(found, sides, strict=True)]
    return [total, *whole], rounding


def plain(planes, origin, sides):
    a = planes - origin
    axes = {"columns": (0, 1, 3), "rows": (0, 1, 2)}
    return [a.sum(axis=0), *(np.tensordot(a, a, (axes[side],) * 2) for side in sides)]


@given(shape=shapes, sides=sides, interleaved=st.booleans())
def test_8_bit_sums_are_exact_on_both_routes(shape, sides, interleaved):
    planes = np.random.default_rng(shape).choice(np.uint8([0, 1, 254, 255]), shape)
    if interleaved:
        planes = np.moveaxis(np.moveaxis(planes, 1, 3).copy(), 3, 1)
    origin = np.full(shape[1:], 128.0)
    for found in (sums(planes, origin, sides)[0], gram.sums_and_scatters(planes, origin, sides)):
        for ours, expected in zip(found, plain(planes, origin, sides), strict=True):
            assert_array_equal(ours, expected)


@pytest.mark.parametrize("shape", [(3, 1, 600, 290), (9001, 1, 5, 7), (2, 1, 1, 3000)])
@pytest.mark.parametrize("reach", [1, 2047, 2048, 2896, 4095])
@pytest.mark.parametrize("sign", [1, -1])
def test_12_bit_sums_never_wrap(shape, reach, sign):
    planes, origin = np.full(shape, 60_000 + sign * reach, np.uint16), np.full(shape[1:], 60_000.0)
    found, rounding = sums(planes, origin, gram.BOTH_SIDES, may_round=True)
    assert rounding == 0
    for ours, expected in zip(found, plain(planes, origin, gram.BOTH_SIDES), strict=True):
        assert_array_equal(ours, expected)


@given(shape=shapes, sides=sides, dtype=st.sampled_from(["uint16", "float32", "float64"]))
def test_float_lanes(shape, sides, dtype):
    planes = np.random.default_rng(shape).uniform(0, 65_535, shape).astype(dtype)
    origin = np.full(shape[1:], 30_000.0)
    found, rounding = sums(planes, origin, sides)
    assert rounding == 0
    for ours, expected in zip(found, plain(planes, origin, sides), strict=True):
        tolerance = 1e-13 if dtype == "float64" else 2e-6
        assert_allclose(ours, expected, atol=tolerance * max(30_000, np.abs(expected).max()))


@pytest.mark.parametrize("ends", [(0, 65_535), (65_535, 0)])
def test_rounding_spans_all_16_bits_and_leaves_the_total_exact(ends):
    planes = np.random.default_rng(0).integers(0, 2**16, (7, 1, 300, 200), np.uint16)
    planes[:, :, :150], origin = ends[0], np.full((1, 300, 200), float(ends[1]))
    found, rounding = sums(planes, origin, gram.BOTH_SIDES, may_round=True)
    expected = plain(planes, origin, gram.BOTH_SIDES)
    assert_array_equal(found[0], expected[0])
    assert_allclose(rounding, planes.size * 16**2 / 12, rtol=0.01)
    for ours, exact in zip(found[1:], expected[1:], strict=True):
        assert_allclose(ours, exact, rtol=1e-4)


@given(count=st.integers(1, 70), length=st.integers(1, 5000), threads=st.integers(1, 3))
def test_gram(count, length, threads):
    rows = np.random.default_rng(length).choice(np.uint8([0, 1, 255]), (count, length))
    assert_array_equal(scatter.gram(rows, threads), (rows - 128.0) @ (rows - 128.0).T)


@given(
    shape=shapes | st.just((2, 1, 301, 290)),
    ranks=st.tuples(st.integers(0, 40), st.integers(0, 40)).filter(any),
    dtype=st.sampled_from(["uint8", "float64"]),
)
def test_products(shape, ranks, dtype):
    rng = np.random.default_rng(shape)
    planes = rng.uniform(0, 255, shape).astype(dtype)
    mean = rng.uniform(0, 255, shape[1:]).astype(np.result_type(dtype, np.float32))
    left, right = (
        rng.normal(size=(length, rank)) / length if rank else None
        for length, rank in zip(shape[2:], ranks, strict=True)
    )
    products = projection.Products((left, right), (left, right), mean)
    expected = planes - mean.astype(float)
    expected = expected if left is None else left.T @ expected
    expected = expected if right is None else expected @ right
    atol = (1e-12 if dtype == "float64" else 1e-5) * max(255, np.abs(expected).max())
    assert_allclose(products.project(planes), expected, atol=atol)
    if all(ranks):
        rebuilt = left @ expected @ right.T + mean
        assert_allclose(products.restore(expected), rebuilt, atol=atol * np.abs(rebuilt).max())
