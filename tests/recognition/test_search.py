import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from eigenimage.core.arrays import to_host
from eigenimage.recognition.search import Index, nearest

DISTANCES = ["euclidean", "cosine", "yang"]


def table(gallery, probes, distance):
    gallery, probes = np.float64(gallery), np.float64(probes)
    if distance == "yang":
        return sum(cdist(probes[..., j], gallery[..., j]) for j in range(gallery.shape[-1]))
    return cdist(probes.reshape(len(probes), -1), gallery.reshape(len(gallery), -1), distance)


def assert_exact(found, expected, k):
    order = expected.argsort(axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(to_host(found.indices), order)
    nearest_distances = np.take_along_axis(expected, order, axis=1)
    np.testing.assert_allclose(to_host(found.distances), nearest_distances, rtol=1e-9)


def decaying(count, seed=0):
    """Coefficient matrices whose energy lies in few of their entries, as that of images does."""
    values = np.random.default_rng(seed).normal(size=(count, 132)) / np.arange(1, 133)
    return values.reshape(count, 11, 12).astype(np.float32)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("count", [3, 200, 4200])
def test_equals_brute_force(distance, count):
    gallery, probes = decaying(count), decaying(300, seed=1)
    assert_exact(nearest(gallery, probes, 3, distance), table(gallery, probes, distance), 3)


def test_exact_where_nothing_can_be_pruned():
    gallery, probes = np.split(np.random.default_rng(0).normal(size=(4500, 128)), [4200])
    assert_exact(nearest(gallery, probes, 2), table(gallery, probes, "euclidean"), 2)


@given(
    seed=st.integers(0, 1000),
    count=st.sampled_from([2, 50, 4100]),
    scale=st.sampled_from([1e-40, 1e-21, 1.0, 1e17, 1e60]),
    offset=st.sampled_from([0, 3e4, 1e9]),
    apart=st.booleans(),
    distance=st.sampled_from(["euclidean", "yang"]),
)
def test_exact_at_any_scale_and_offset(seed, count, scale, offset, apart, distance):
    values = np.float64(decaying(count + 6, seed))
    values[:: 2 if apart else 1] += offset
    gallery, probes = np.split(values * scale, [count])
    assert_exact(nearest(gallery, probes, 2, distance), table(gallery, probes, distance), 2)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("f4", 30_000), ("u2", 65_530), (">i4", 2**30), ("u1", 250)]
)
def test_ties_go_to_the_earlier_row(dtype, offset):
    values = (np.random.default_rng(0).integers(0, 3, (400, 2, 3)) + offset).astype(dtype)
    gallery, probes = values[:300], values[300:]
    assert_exact(nearest(gallery, probes, 4), table(gallery, probes, "euclidean"), 4)


def test_black_against_white():
    black, white = np.zeros((1, 8, 8), np.uint8), np.full((1, 8, 8), 255, np.uint8)
    assert nearest(white, black).distances[0, 0] == 8 * 255


def test_zero_is_at_right_angles_to_everything():
    found = nearest(np.array([[0.0, 0], [1, 3]]), np.array([[1.0, 0]]), 2, "cosine")
    np.testing.assert_allclose(found.distances, [[1 - 10**-0.5, 1]])


@pytest.mark.parametrize("count", [300, 2500])
def test_groups_are_found_once_each(count):
    gallery, probes, groups = decaying(count), decaying(20, seed=1), np.arange(count) % 7
    expected = table(gallery, probes, "euclidean")
    by_group = np.column_stack([expected[:, groups == group].min(axis=1) for group in range(7)])
    found = pickle.loads(pickle.dumps(Index(gallery))).search(probes, 7, groups)
    np.testing.assert_array_equal(groups[found.indices], by_group.argsort(axis=1))
    np.testing.assert_allclose(found.distances, np.sort(by_group, axis=1))


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("moved", ["gallery", "probes", "both"])
def test_searches_on_the_device(library, distance, moved):
    xp = pytest.importorskip(library)
    device = "cpu" if library == "torch" else xp.Device("device1")
    gallery, probes = decaying(60), decaying(9, seed=1)
    found = nearest(
        gallery if moved == "probes" else xp.asarray(gallery, device=device),
        probes if moved == "gallery" else xp.asarray(probes, device=device),
        3,
        distance,
    )
    assert_exact(found, table(gallery, probes, distance), 3)


def test_memory_does_not_grow_with_the_probes():
    rng = np.random.default_rng(0)
    gallery, probes = rng.normal(size=(10_000, 4)), rng.normal(size=(20_000, 4))
    tracemalloc.start()
    nearest(gallery, probes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(gallery) * len(probes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((3, 4, 5)), np.ones((1, 5, 4))), r"\(3, 4, 5\).*\(1, 5, 4\)"),
        ((np.ones((3, 4)), np.ones((1, 4)), 4), "from 1 to 3, not 4"),
        ((np.ones((3, 4)), np.ones((1, 4)), 1, "manhattan"), "yang.*manhattan"),
        ((np.ones((3, 4)), np.full((1, 4), np.nan)), "NaN"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest(*arguments)
