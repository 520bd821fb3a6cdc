import numpy as np
import pytest
import scipy.io
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from eigenimage import E2DPCA, Eigenfaces, Eigenimage, Recognizer, TwoDPCA
from eigenimage.recognition.tuning import left_out_cosines
from eigenimage.recognition.wccn import anchor

PERSON = np.arange(400) // 10
FIRST_FIVE = np.arange(400) % 10 < 5


def training(labels, k, seed):
    rng = np.random.default_rng(seed)
    rows = [rng.permutation(np.flatnonzero(labels == label))[:k] for label in np.unique(labels)]
    return np.isin(np.arange(len(labels)), rows)


def percent_wrong(recognizer, images, labels, k):
    splits = [training(labels, k, seed) for seed in range(5)]
    scores = [recognizer.fit(images[s], labels[s]).score(images[~s], labels[~s]) for s in splits]
    return 100 * (1 - np.mean(scores))


def test_errors_on_orl(orl):
    assert percent_wrong(Recognizer(), orl, PERSON, 5) <= 2.5


def test_errors_on_yale(data):
    file = scipy.io.loadmat(data / "YaleB_32X32.mat")
    assert percent_wrong(Recognizer(), file["X"].transpose(2, 0, 1), file["Y"].ravel(), 10) <= 10.9


def test_errors_on_coil(data):
    file = scipy.io.loadmat(data / "COIL20.mat")
    assert percent_wrong(Recognizer(), file["X"].reshape(-1, 32, 32).mT, file["Y"].ravel(), 8) <= 8


def test_beats_raw_pixels_on_digits():
    digits = load_digits()
    raw = percent_wrong(Recognizer(Eigenimage((8, 8))), digits.images, digits.target, 10)
    assert percent_wrong(Recognizer(), digits.images, digits.target, 10) < 0.7 * raw


@pytest.mark.parametrize(
    ("method", "distance", "percent"),
    [
        (Eigenfaces(34), "euclidean", 88.5),
        (TwoDPCA(8), "euclidean", 91.5),
        (E2DPCA(20, r=21), "euclidean", 93.0),
        (TwoDPCA(7), "yang", 93.0),
    ],
)
def test_the_papers_classifier(orl, method, distance, percent):
    people = Recognizer(method, distance).fit(orl[FIRST_FIVE], PERSON[FIRST_FIVE])
    assert 100 * people.score(orl[~FIRST_FIVE], PERSON[~FIRST_FIVE]) == pytest.approx(percent)


@pytest.mark.parametrize("copies", [1, 2])
def test_strangers_are_unknown_and_members_named(orl, copies):
    let_in, named = [], []
    for seed in range(8):
        strangers = np.isin(PERSON, np.random.default_rng(seed).permutation(40)[:10])
        enrolled, later = np.flatnonzero(FIRST_FIVE & ~strangers), ~FIRST_FIVE & ~strangers
        people = Recognizer().fit(orl[enrolled.repeat(copies)], PERSON[enrolled.repeat(copies)])
        labels = np.array([found.label for found in people.identify(orl)])
        let_in += [label is not None for label in labels[strangers]]
        named += list(labels[later] == PERSON[later])
    assert np.mean(let_in) <= 0.02
    assert np.mean(named) >= 0.88


def test_one_person_under_two_labels_leaves_the_others_known(orl):
    people = Recognizer().fit(orl[FIRST_FIVE], PERSON[FIRST_FIVE]).enroll(orl[15:20], 99)
    labels = np.array([found.label for found in people.identify(orl[~FIRST_FIVE])])
    assert np.mean(labels == PERSON[~FIRST_FIVE]) >= 0.8


@pytest.mark.parametrize("method", [None, Eigenfaces(0.95), TwoDPCA(8)])
def test_noise_is_unknown(orl, method):
    rng = np.random.default_rng(0)
    noise = np.concatenate(
        [rng.uniform(0, 255, (10, 112, 92)), orl.mean(axis=0) + rng.normal(0, 50, (10, 112, 92))]
    )
    people = Recognizer(method).fit(orl[FIRST_FIVE], PERSON[FIRST_FIVE])
    assert [found.label for found in people.identify(noise)] == [None] * 20


def test_the_false_accept_rate_is_as_stated():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(4000, 4, 4))
    people = Recognizer(Eigenimage((4, 4)), false_accept_rate=0.05).fit(images[:1000], range(1000))
    named = [found.label is not None for found in people.identify(images[1000:])]
    assert 0.025 < np.mean(named) < 0.075


def test_left_out_cosines_equal_refitting():
    points = np.random.default_rng(0).normal(size=(9, 12))
    codes = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3])

    def scatter(rows):
        groups = [points[rows][codes[rows] == code] for code in set(codes[rows])]
        return sum((group - group.mean(0)).T @ (group - group.mean(0)) for group in groups)

    def whitened(rows):
        penalty = 0.01 * np.trace(scatter(range(9))) * np.eye(12)
        return points @ np.linalg.cholesky(np.linalg.inv(scatter(rows) + penalty))

    constant = np.full(9, anchor(whitened(range(9)) @ whitened(range(9)).T, 9))
    (table,) = left_out_cosines(points @ points.T, codes, (0.01,))
    for image in range(9):
        refitted = np.column_stack([whitened(np.arange(9) != image), constant])
        expected = 1 - cdist(refitted, refitted, "cosine")[image]
        np.testing.assert_allclose(table[image], expected, atol=1e-9)
