"""The estimators as scikit-learn uses them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import images
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from eigenimage import Eigenfaces, Eigenimage, Fisherfaces
from eigenimage.estimators.methods import ESTIMATORS

FLAT = [estimator(image_shape=(-1, 1)) for estimator in ESTIMATORS.values()]
FLAT += [Eigenfaces(), Eigenfaces(None, whiten=True), Fisherfaces()]


@estimator_checks.parametrize_with_checks(FLAT)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_dataframe_column_names_consistency",
    ],
)
@pytest.mark.parametrize("estimator", FLAT, ids=repr)
def test_checks_that_must_be_called_by_name(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def test_grid_search_over_stacks():
    digits = load_digits()
    grid = {"eigenimage__n_components": [(1, 1), (6, 5)]}
    search = GridSearchCV(make_pipeline(Eigenimage(), KNeighborsClassifier(1)), grid, cv=3)
    search.fit(digits.images, digits.target)
    assert search.best_params_ == {"eigenimage__n_components": (6, 5)}
    assert search.best_score_ > 0.94


def test_flat_images_stay_flat():
    stack = images()
    flat = stack.reshape(60, -1)
    model = Eigenimage((4, 3), image_shape=(-1, 9)).fit(flat)
    assert_array_equal(model.transform(flat), Eigenimage((4, 3)).fit_transform(stack))
    assert model.reconstruct(flat).shape == flat.shape
    assert model.reconstruct(stack).shape == stack.shape
    pipeline = make_pipeline(StandardScaler(), Eigenimage(1.0, image_shape=(12, 9)))
    assert_allclose(pipeline.inverse_transform(pipeline.fit_transform(flat)), flat)


@pytest.mark.parametrize("shape", [(9, 12), (-1, -1), (5, 5), 12, (0, -1)])
def test_an_image_shape_that_does_not_fit_is_refused(shape):
    with pytest.raises(ValueError, match="image_shape"):
        Eigenimage(image_shape=shape).fit(images())


def test_a_failed_batch_loses_nothing():
    model = Eigenimage((4, 3)).fit(images())
    expected = pickle.loads(pickle.dumps(model)).partial_fit(images(seed=1))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.full((2, 12, 9), np.nan))
    assert_array_equal(model.partial_fit(images(seed=1)).basis_.left, expected.basis_.left)
