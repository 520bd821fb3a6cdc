"""Each shortcut against the long way round."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from eigenimage import Recognizer, psnr
from eigenimage.evaluation.comparison import compare
from eigenimage.evaluation.settings import Setting
from eigenimage.evaluation.slices import fit, nested_neighbours, slice_errors

LARGEST = [
    Setting("eigenimage", (4, 5)),
    Setting("eigenfaces", (6,)),
    Setting("2dpca", (5,), "rows"),
    Setting("2dpca", (5,), "columns"),
    Setting("e2dpca", (7,), "rows", 5),
    Setting("e2dpca", (7,), "columns", 3),
    Setting("twostage", (4, 3, 5)),
]


@pytest.mark.parametrize("shape", [(13, 11), (13, 11, 3)])
@pytest.mark.parametrize("largest", LARGEST, ids=lambda setting: setting.options)
def test_every_slice_measures_as_a_fit_of_its_own(labelled, largest, shape):
    images = labelled(shape=shape)[0].astype(float)
    training, test = images[:45], images[45:]
    errors = slice_errors(fit(largest, training), test)
    assert errors.shape == largest.grid
    for (p, q), error in np.ndenumerate(errors):
        setting = largest.sliced(p + 1, q + 1)
        basis = fit(setting, training)
        assert error == pytest.approx(np.sum((basis.reconstruct(test) - test) ** 2))
        assert setting.numbers(training.shape) == basis.project(test)[0].size
        assert setting.ratio(training.shape) == pytest.approx(basis.compression_ratio)


def test_nested_neighbours_are_those_of_each_slice():
    rng = np.random.default_rng(0)
    coefficients, gallery = rng.normal(size=(150, 4, 5, 2)), np.arange(0, 150, 2)
    grids = [(1, 1), (2, 2), (4, 4), (4, 5)]
    nearest = nested_neighbours(coefficients, gallery, np.arange(150), grids)
    for (p, q), found in zip(grids, nearest, strict=True):
        points = coefficients[:, :p, :q].reshape(150, -1)
        distances = cdist(points, points) + np.diag([np.inf] * 150)
        assert np.array_equal(found, gallery[distances[:, gallery].argmin(axis=1)])


def test_each_storage_row_is_what_its_recipe_gives(compared):
    sample = compared.storage_sample
    assert len({row.method for row in compared.storage}) == 6
    for row in compared.storage:
        basis = row.setting.recipe.fit(sample.images)
        held_out = np.empty(sample.images.shape)
        for training, test, _ in sample.folds:
            unseen = row.setting.recipe.fit(sample.images[training])
            held_out[test] = unseen.reconstruct(sample.images[test])
        assert row.target <= row.ratio == pytest.approx(basis.compression_ratio)
        fitted = psnr(sample.images, basis.reconstruct(sample.images))
        assert row.fitted_psnr == pytest.approx(fitted, abs=0.02)
        assert row.held_out_psnr == pytest.approx(psnr(sample.images, held_out), abs=0.02)


def test_no_other_ranks_store_better(compared):
    images = compared.storage_sample.images
    row = next(row for row in compared.storage if (row.method, row.target) == ("eigenimage", 5))
    for p, q in np.ndindex(images.shape[1:]):
        basis = fit(Setting("eigenimage", (p + 1, q + 1)), images)
        if basis.compression_ratio >= 5:
            assert psnr(images, basis.reconstruct(images)) <= row.fitted_psnr + 1e-4


def test_accuracy_is_scikit_learns_nested_cross_validation(compared):
    from sklearn.decomposition import PCA
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    sample = compared.recognition_sample
    flat, labels = sample.images.reshape(60, -1).astype(float), sample.labels
    ranks = [row.numbers for row in compared.recognition_curves if row.method == "eigenfaces"]
    folds, nested = [split[:2] for split in sample.splits], []
    for training, test in folds:
        points = PCA().fit(flat[training]).transform(flat)
        fits = [KNeighborsClassifier(1).fit(points[training, :k], labels[training]) for k in ranks]
        best = np.argmax([each.score(None, labels[training]) for each in fits])  # leaves one out
        nested.append(fits[best].score(points[test, : ranks[best]], labels[test]))
    expected = {
        "eigenfaces": nested,
        "raw pixels": cross_val_score(KNeighborsClassifier(1), flat, labels, cv=folds),
        "self-tuned": cross_val_score(Recognizer(), sample.images, labels, cv=folds),
    }
    rows = {row.method: row for row in compared.recognition}
    for method, scores in expected.items():
        assert 0.4 < rows[method].accuracy == pytest.approx(np.mean(scores))
        assert rows[method].spread == pytest.approx(np.std(scores, ddof=1))


def test_a_tiny_error_is_not_lost_to_rounding():
    rng = np.random.default_rng(0)
    images = np.einsum("n,h,w->nhw", *(rng.random(size) for size in (30, 12, 12)))
    images = (images + 1e-5 * rng.normal(size=images.shape)).astype(np.float32)
    for row in compare(images, ratios=[5]).storage:
        rebuilt = row.setting.recipe.fit(images).reconstruct(images)
        assert row.fitted_psnr == pytest.approx(psnr(images, rebuilt), abs=0.3)


def test_the_papers_pca_row_lies_on_the_curve(orl64):
    rows = {row.method: row for row in compare(orl64, ratios=[11.38], r=[2]).storage}
    assert rows["eigenfaces"].setting.ranks == (32,)
    assert rows["eigenfaces"].fitted_psnr == pytest.approx(25.19, abs=0.005)
    assert rows["eigenfaces"].held_out_psnr < 25 < 28.58 < rows["eigenimage"].fitted_psnr
