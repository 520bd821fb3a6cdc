"""Fisherfaces and 2DLDA, against plain statements of them and scikit-learn's LDA."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import Counted, assert_same_directions, images
from scipy.linalg import eigh
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from eigenimage import Fisherfaces, Recognizer, TwoDLDA

pytestmark = pytest.mark.usefixtures("route")


def labelled(count, *shape):
    """Labels of unequal sizes."""
    codes = np.sqrt(np.arange(count) * 25 / count).astype(int)
    return images(count, *shape) + images(5, *shape, seed=1)[codes] / 2, codes


def discriminants(lines, codes, shrinkage):
    """For (n, lines, length): the ratios, and directions with wᵀ S_w w = 1."""
    means = np.array([lines[codes == code].mean(axis=0) for code in codes])
    within, between = (
        np.einsum("nij,nik->jk", x, x) for x in (lines - means, means - lines.mean(0))
    )
    identity = np.eye(len(within)) * within.trace() / len(within)
    ratios, vectors = eigh(between, (1 - shrinkage) * within + shrinkage * identity)
    return ratios[::-1], vectors[:, ::-1]


@pytest.mark.parametrize("shrinkage", [0.01, 0.5])
@pytest.mark.parametrize("shape", [(50, 12, 9), (200, 6, 5), (50, 5, 4, 3), (200, 4, 3, 2)])
def test_fisherfaces_is_the_generalised_eigenproblem(shape, shrinkage):
    stack, codes = labelled(*shape)
    ratios, vectors = discriminants(stack.reshape(len(stack), 1, -1), codes, shrinkage)
    model = Fisherfaces(shrinkage=shrinkage).fit(stack, codes)
    assert_allclose(model.spectrum_["right"], ratios[:4])
    assert_same_directions(model.components_.T, vectors[:, :4] * np.sqrt(len(stack) - 5))


@pytest.mark.parametrize("dtype", ["float64", "uint8"])
def test_unshrunk_it_is_scikit_learns_lda(dtype):
    digits = load_digits()
    ours = Fisherfaces(shrinkage=0).fit_transform(digits.images.astype(dtype), digits.target)
    theirs = LinearDiscriminantAnalysis().fit_transform(digits.data, digits.target)
    theirs *= ours.std() / theirs.std()  # its releases differ on dividing by n or by n − labels
    # Float32 needs a ridge, which shows in the few digits that have ink in a rarely used pixel.
    assert_same_directions(ours, theirs, 1e-5 if dtype == "float64" else 0.2)


@pytest.mark.parametrize("count", [50, 200])
def test_auto_is_the_oas_shrinkage(count):
    from sklearn.covariance import oas

    stack, codes = labelled(count, 12, 9)
    flat = stack.reshape(count, -1)
    residuals = flat - np.array([flat[codes == code].mean(axis=0) for code in codes])
    free = np.linalg.svd(residuals, full_matrices=False)
    rows = np.pad(free.S[:, None] * free.Vh, ((0, count), (0, 0)))[: count - 5]
    expected = Fisherfaces(shrinkage=oas(rows, assume_centered=True)[1]).fit_transform(stack, codes)
    assert_allclose(Fisherfaces().fit_transform(stack, codes), expected, atol=1e-6)


def test_many_large_images_go_through_pca_first(monkeypatch):
    stack, codes = labelled(300, 20, 18)
    exact = Fisherfaces().fit_transform(stack, codes)
    monkeypatch.setattr("eigenimage.core.discriminant.EXACT_SIDE", 100)
    model = Fisherfaces().fit(Counted(stack), codes)
    assert np.corrcoef(pdist(model.transform(stack)), pdist(exact))[0, 1] > 0.99
    assert model.kept_share_ == pytest.approx(model.score(stack), abs=1e-6)


@pytest.mark.parametrize("direction", ["rows", "columns", "both"])
def test_two_dlda(direction):
    stack, codes = labelled(80, 12, 9)

    def solved(lines, rank):
        vectors = discriminants(lines, codes, 0.1)[1][:, :rank]
        return vectors / np.linalg.norm(vectors, axis=0)

    basis = TwoDLDA((4, 3) if direction == "both" else 3, direction).fit(stack, codes).basis_
    expected = [solved(stack if direction != "columns" else stack.mT, 3)]
    if direction == "both":
        left = solved((stack @ expected[0]).mT, 4)
        expected = [left, solved(left.T @ stack, 3)]
    for side, vectors in zip(basis.sides, expected, strict=True):
        assert_same_directions(side.vectors, vectors)


@pytest.mark.parametrize("model", [Fisherfaces(), TwoDLDA(), TwoDLDA(direction="rows")], ids=repr)
def test_the_defaults_beat_raw_pixels_on_faces(orl, model):
    person, shot = np.divmod(np.arange(400), 10)
    people = Recognizer(model).fit(orl[shot < 5], person[shot < 5])
    assert people.score(orl[shot >= 5], person[shot >= 5]) >= 0.9


@pytest.mark.parametrize(
    ("model", "codes", "cause"),
    [
        (Fisherfaces(5), np.arange(60) % 5, "at most 4"),
        (Fisherfaces(), np.zeros(60, int), "two or more labels"),
        (Fisherfaces(), None, "requires y"),
        (Fisherfaces(), [1, 2], "each of 60 images"),
        (Fisherfaces(shrinkage=2), np.arange(60) % 5, "from 0 to 1"),
        (TwoDLDA(direction="up"), np.arange(60) % 5, "'both', 'rows' or 'columns'"),
        (TwoDLDA("most"), np.arange(60) % 5, "n_components must"),
    ],
)
def test_mistakes_are_named(model, codes, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(images(), codes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_with_one_image_a_label_distances_are_the_pixels(dtype):
    stack = images(30, dtype="uint8").astype(dtype)
    features = Fisherfaces().fit_transform(stack, np.arange(30))
    assert_allclose(pdist(features), pdist(stack.reshape(30, -1)), rtol=0.01)
