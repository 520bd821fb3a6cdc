import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, shift
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from eigenimage import OutlierDetector, write_stack

ROWS, COLUMNS = np.mgrid[:64, :64]
PLATE = (abs(ROWS - 32) < 25) & (abs(COLUMNS - 32) < 22) & (np.hypot(ROWS - 20, COLUMNS - 38) > 6)
PART = gaussian_filter(40 + 120.0 * PLATE + 30 * (PLATE & (COLUMNS // 8 % 2 == 0)), 0.7)


def shots(count, seed, defect=lambda rng: 0):
    """With a pixel of jitter, 10 % changes of light, and noise of 4."""
    rng = np.random.default_rng(seed)
    moved = [
        shift(PART + defect(rng), rng.uniform(-1, 1, 2), order=1, mode="nearest")
        for _ in range(count)
    ]
    return rng.normal(moved * rng.uniform(0.9, 1.1, (count, 1, 1)), 4).astype(np.uint8)


def hole(rng):
    y, x = rng.uniform((32, 16), (50, 48))
    return -30.0 * (np.hypot(ROWS - y, COLUMNS - x) < 1.6)


def scratch(rng):
    (y, x), turn = rng.uniform(28, 40, 2), np.exp(1j * rng.uniform(0, np.pi))
    along = (ROWS - y + 1j * (COLUMNS - x)) * turn
    return 12.0 * ((abs(along.real) < 14) & (abs(along.imag) < 0.5))


@pytest.fixture(scope="module")
def detector():
    return OutlierDetector().fit(shots(200, 0))


@parametrize_with_checks([OutlierDetector(0.1, image_shape=(-1, 1))])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("defect", [hole, scratch])
def test_small_defects_are_found(detector, defect):
    scores = detector.decision_function(np.concat([shots(100, 1), shots(100, 2, defect)]))
    assert roc_auc_score(np.arange(200) < 100, scores) > 0.99


@pytest.mark.parametrize(("count", "draws"), [(30, 40), (200, 20)])
def test_whichever_good_images_are_fitted(count, draws):
    rng, pool, new = np.random.default_rng(0), shots(1000, 5), shots(300, 3)
    fits = (OutlierDetector().fit(pool[rng.choice(1000, count, False)]) for _ in range(draws))
    alarms = [np.mean(each.predict(new) < 0) for each in fits]
    assert 0.003 * (count >= 60) <= np.mean(alarms) < 0.015
    assert np.max(alarms) < 1.25 / np.sqrt(count)


@pytest.mark.parametrize(("count", "most"), [(15, 0.03), (30, 0.015)])
def test_few_images_on_black_raise_few_false_alarms(count, most):
    digits, rng = load_digits(), np.random.default_rng(0)
    threes = np.pad(digits.images[digits.target == 3], [(0, 0), (2, 2), (2, 2)])
    draws = (np.split(rng.permutation(threes), [count]) for _ in range(40))
    assert np.mean([OutlierDetector().fit(good).predict(new) < 0 for good, new in draws]) < most


def test_a_mostly_good_stack_gives_up_its_junk():
    images = np.concat([shots(150, 4), shots(6, 5, hole), shots(2, 6) // 2, shots(2, 7).mT])
    found = OutlierDetector().fit_predict(images)
    assert (found[150:] < 0).all()
    assert np.sum(found[:150] < 0) < 5


def test_colour_and_missing_pixels():
    images = np.stack([shots(60, seed) for seed in range(3)], axis=-1).astype("f4")
    images[::3, :2] = np.nan
    images[59, 40:43, 20:23, 2] += 40
    assert OutlierDetector().fit(images[:50]).score_samples(images[50:]).argmin() == 9


def test_mistakes_are_named(detector):
    with pytest.raises(ValueError, match="takes 10 images"):
        OutlierDetector().fit(shots(4, 0))
    with pytest.raises(ValueError, match=r"64 × 60.*64 × 64"):
        detector.predict(shots(1, 0)[..., :60])


@pytest.mark.parametrize("options", [[], ["--good", "good.tif"]])
def test_the_command_ranks_and_draws(options, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack("good.tif", shots(80, 0))
    write_stack("parts.tif", np.concat([shots(70, 1), shots(2, 2, hole)]))
    rows = run("outliers", "parts.tif", *options, "--picture", "odd.png", "--json").json
    assert {row["position"] for row in rows[:2] if row["outlier"]} == {70, 71}
    assert len(rows) == 72
    assert Image.open("odd.png").width > 600


def test_similar_lists_groups_or_a_probes_nearest(run, people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = people[:, 0]
    again = np.random.default_rng(0).normal(0.8 * images[[3, 3, 7]], 2).clip(0).astype("u1")
    write_stack("all.tif", np.concat([images, again]))
    write_stack("probe.png", people[5, 1:2])
    rows = run("similar", "all.tif", "--json").json
    groups = [[row["position"] for row in rows if row["group"] == group] for group in (1, 2, 3)]
    assert groups == [[3, 12, 13], [7, 14], []]
    nearest = run("similar", "all.tif", "probe.png", "--top", 2, "--json").json
    assert (len(nearest), nearest[0]["position"]) == (2, 5)


def test_an_image_that_is_odd_as_a_whole_shows_so(detector):
    assert np.median(detector.detector_.differences(shots(1, 8) / 2)) < -2
