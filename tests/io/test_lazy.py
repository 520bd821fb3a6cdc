import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from eigenimage import Stack, read_stack
from eigenimage.core.blocks import prepare
from eigenimage.core.conversion import as_stack
from eigenimage.core.preparation import Preparation
from eigenimage.core.sources import Source
from eigenimage.io.writing import write_stack

IMAGES = np.arange(11 * 4 * 5).reshape(11, 4, 5).astype(np.uint8)


class Recorded(Source):
    def __init__(self, chunk):
        super().__init__(IMAGES.shape, IMAGES.dtype)
        self.chunk, self.reads = chunk, []

    def read(self, span):
        self.reads.append((span.start, span.stop))
        return IMAGES[span].copy()


@given(
    basic_indices(IMAGES.shape, allow_newaxis=True)
    | st.lists(st.integers(-11, 10))
    | st.lists(st.booleans(), min_size=11, max_size=11)
    | st.tuples(st.lists(st.integers(0, 10), min_size=1), st.slices(4), st.integers(0, 4)),
    st.integers(1, 4),
)
def test_indexing_is_numpys(index, chunk):
    assert_array_equal(Stack(Recorded(chunk))[index], IMAGES[index], strict=True)


@pytest.mark.parametrize("index", [11, -12, [0, 11], 1.5, [True, False], "a"])
def test_bad_indices(index):
    with pytest.raises(IndexError):
        Stack(Recorded(1))[index]


def test_only_the_chunks_needed_are_read_and_once():
    stack = Stack(Recorded(4))
    stack[[10, 2, 0, 2, 8]]
    assert stack.source.reads == [(0, 3), (8, 11)]


@pytest.mark.parametrize("name", ["a", "a.tif", "a.mrcs", "a.npy", "a.h5", "a.zarr"])
def test_stacks_survive_pickling_another_folder_and_threads(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_stack(name, IMAGES)
    pickled = pickle.dumps(read_stack(name))
    monkeypatch.chdir(tmp_path.parent)
    stack = pickle.loads(pickled)
    stack[:].fill(0)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(stack.__getitem__, range(11))), IMAGES)
    assert_array_equal(list(stack), IMAGES)


def test_cross_validation(folder):
    stack = read_stack(
        folder({f"s{i // 5}/{i}.png": IMAGES[0] + i // 5 * 99 + i for i in range(10)})
    )
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    model = make_pipeline(flatten, KNeighborsClassifier(1))
    assert cross_val_score(model, stack, stack.labels).tolist() == [1] * 5


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_preparation_keeps_dtype_and_agrees_with_pillow(noise, dtype):
    images = noise((3, 12, 10, 3), dtype)
    prepared = prepare(as_stack(images), Preparation([6, 4], grey=True))
    grey = (images @ [0.299, 0.587, 0.114]).astype("f4")
    expected = [Image.fromarray(image).resize((4, 6), Image.Resampling.BILINEAR) for image in grey]
    assert prepared[:].dtype == dtype
    assert_allclose(prepared, expected, atol=1e-5 if dtype == "f4" else 1.5)
    assert prepare(prepared, Preparation((6, 4), grey=True)) is prepared


@pytest.mark.parametrize("size", [(0, 5), 64, (2.5, 3), (10**6, 10**6)])
def test_bad_sizes(size):
    with pytest.raises(ValueError, match=r"height and a width|limit"):
        Preparation(size)


@pytest.mark.parametrize("name", ["a.png", "a.pgm"])
def test_one_picture_needs_no_heavy_library(folder, name):
    code = "import sys, eigenimage; eigenimage.read_stack(sys.argv[1])[0]; print(*sys.modules)"
    path = folder({name: IMAGES[0]}) / name
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"PIL", "tifffile", "scipy", "sklearn", "netpbmfile"} & set(loaded)
