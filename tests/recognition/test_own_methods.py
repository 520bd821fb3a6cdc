"""Any scikit-learn transformer as a recogniser's method."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from eigenimage import Eigenfaces, Eigenimage, Fisherfaces, Recognizer, TwoDPCA, load

DIGITS = load_digits()
NAMES = np.char.add("digit ", DIGITS.target.astype(str))


class Rooted(TwoDPCA):
    def __init__(self, n_components=2, power=0.5):
        super().__init__(n_components)
        self.power = power

    def transform(self, X):
        return super().transform(X**self.power)


class MeansOfLabels(BaseEstimator):
    def fit(self, X, y):
        self.means_ = np.array([X[y == name].mean(axis=0) for name in np.unique(y)])
        return self

    def transform(self, X):
        return np.linalg.norm(X[:, None] - self.means_, axis=(2, 3))


@pytest.mark.parametrize(
    ("method", "given"),
    [
        (PCA(9, svd_solver="full"), DIGITS.data),
        (make_pipeline(StandardScaler(), LinearDiscriminantAnalysis(n_components=9)), DIGITS.data),
        (make_pipeline(FunctionTransformer(np.sqrt), Eigenimage(4), PCA(7)), DIGITS.images),
        (Rooted(), DIGITS.images),
        (MeansOfLabels(), DIGITS.images),
    ],
    ids=["PCA", "flat pipeline", "pipeline of images", "subclass", "supervised"],
)
def test_it_is_what_gets_measured(method, given):
    pipeline = make_pipeline(clone(method), KNeighborsClassifier(1)).fit(given[:500], NAMES[:500])
    expected = pipeline.predict(given[500:800])
    for images in (DIGITS.images, given):
        people = Recognizer(method).fit(images[:500], NAMES[:500])
        people = pickle.loads(pickle.dumps(people))
        assert_array_equal(people.predict(images[500:800]), expected)
    assert people.remove("digit 3").identify(given[:1])[0].label == "digit 0"


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (PCA, "must be a transformer"),
        (KNeighborsClassifier(), "must be a transformer"),
        (PCA(999), "n_components=999"),
        (FunctionTransformer(lambda X: X * np.nan), "NaN"),
    ],
)
def test_what_gives_no_features_is_refused(method, cause):
    with pytest.raises(ValueError, match=cause):
        Recognizer(method).fit(DIGITS.images[:50], NAMES[:50])


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    with pytest.raises(ValueError, match="Pickle"):
        Rooted().fit(DIGITS.images).save(tmp_path / "model")


@pytest.mark.parametrize(
    "method",
    [
        Fisherfaces(),
        Eigenfaces(40, whiten=True),
        make_pipeline(PCA(40, random_state=0), LinearDiscriminantAnalysis(n_components=29)),
    ],
    ids=["Fisherfaces", "whitened", "all of LDA's directions"],
)
def test_a_method_that_knows_its_own_images_too_well_keeps_the_rate(orl, method, tmp_path):
    person, shot = np.divmod(np.arange(400), 10)
    strangers_named = []
    for quarter in range(4):
        is_member = person % 4 != quarter
        enrolled, members = is_member & (shot % 2 == 0), is_member & (shot % 2 == 1)
        people = Recognizer(method).fit(orl[enrolled], person[enrolled])
        if isinstance(method, Fisherfaces):
            people.save(tmp_path / "gallery")
            people = load(tmp_path / "gallery").set_params(false_accept_rate=0.01)
        named = np.array([-1 if x.label is None else x.label for x in people.identify(orl)])
        strangers_named.append(np.mean(named[~is_member] >= 0))
        members_named = np.mean(named[members] == person[members])
        assert 0.5 < members_named == pytest.approx(people.members_named_, abs=0.2)
    assert np.mean(strangers_named) <= 0.02


@pytest.mark.parametrize(
    "method",
    [
        Eigenfaces(149, whiten=True),
        PCA(140, whiten=True),
        make_pipeline(PCA(140), LinearDiscriminantAnalysis()),
    ],
    ids=repr,
)
def test_more_components_than_a_fold_can_give_name_no_more_strangers(orl, method):
    faces, (person, shot) = orl[:, ::4, ::4], np.divmod(np.arange(400), 10)
    enrolled = (person < 30) & (shot < 5)
    answers = Recognizer(method).fit(faces[enrolled], person[enrolled]).identify(faces[300:])
    assert np.mean([answer.label is not None for answer in answers]) <= 0.04


def test_a_method_that_no_fold_can_fit_names_only_copies():
    class Fussy(MeansOfLabels):
        def fit(self, X, y):
            if len(X) < 200:
                raise ValueError("too few")
            return super().fit(X, y)

    people = Recognizer(Fussy()).fit(DIGITS.images[:200], NAMES[:200])
    with pytest.warns(UserWarning, match="too small"):
        assert [x.label for x in people.identify(DIGITS.images[199:201])] == [NAMES[199], None]
