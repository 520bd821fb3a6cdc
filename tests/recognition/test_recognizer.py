import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from eigenimage import Eigenfaces, Eigenimage, Recognizer, TwoDPCA, TwoStage, load
from eigenimage.io.container import Container

METHODS = [None, Eigenimage((6, 5))]


def labels_of(people, images, **options):
    return [found.label for found in people.identify(images, **options)]


@parametrize_with_checks(
    [Recognizer(image_shape=(-1, 1)), Recognizer(Eigenimage(1.0, image_shape=(-1, 1)))]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search(members):
    grid = {"method__n_components": [1, 4], "distance": ["cosine", "yang"]}
    assert GridSearchCV(Recognizer(TwoDPCA(1)), grid, cv=2).fit(*members).best_score_ == 1


@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_yang_sums_over_components(members, people, direction):
    method, probes = TwoDPCA(3, direction=direction), people[:, 5]
    found = Recognizer(method, "yang").fit(*members).identify(probes)
    known, asked = (method.fit(members[0]).project(images) for images in (members[0], probes))
    known, asked = (known, asked) if direction == "rows" else (known.mT, asked.mT)
    table = sum(cdist(asked[..., j], known[..., j]) for j in range(3))
    np.testing.assert_allclose([each.distance for each in found], table.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_members_are_named_and_strangers_are_not(members, people, method):
    gallery = Recognizer(method).fit(*members)
    assert labels_of(gallery, people[:, 5]) == [*range(8), None, None, None, None]
    assert labels_of(gallery, people[:, 5], threshold=np.inf) == list(gallery.predict(people[:, 5]))


def test_candidates_are_distinct_labels_nearest_first(members):
    (found,) = Recognizer().fit(*members).identify(members[0][[13]], k=99)
    assert (found.label, found.candidates[0].position) == (3, 13)
    assert found.distance == pytest.approx(0, abs=1e-5)
    assert sorted(each.label for each in found.candidates) == list(range(8))
    assert np.all(np.diff([each.distance for each in found.candidates]) > 0)


@pytest.mark.parametrize(
    "labels",
    [["Zoë", "007", "7", "7 ", "", "李", "a,b", "None"], [2**60, -1, 2**60 + 1, 0, 1, 2, 3, 4]],
)
def test_labels_come_back_exactly(members, people, tmp_path, labels):
    Recognizer().fit(members[0], [labels[code] for code in members[1]]).save(tmp_path / "g")
    found = labels_of(load(tmp_path / "g"), people[:8, 5])
    assert found == labels
    assert {type(label) for label in found} == {type(labels[0])}


@pytest.mark.parametrize("method", [*METHODS, Eigenfaces(20), TwoStage((8, 8, 20))])
def test_a_life_without_the_old_images(members, people, tmp_path, method):
    first = Recognizer(method).fit(*members)
    first.save(tmp_path / "g")
    assert load(tmp_path / "g").identify(people[:, 5], 2) == first.identify(people[:, 5], 2)
    assert repr(load(tmp_path / "g")) == repr(first)
    load(tmp_path / "g").enroll(people[8, :4], 8).remove(0, 1).save(tmp_path / "g")
    last = pickle.loads(pickle.dumps(load(tmp_path / "g")))
    assert last.classes_.tolist() == last.predict(people[2:9, 5]).tolist() == list(range(2, 9))
    assert labels_of(last, people[:9, 0]) == [None, None, *range(2, 9)]


def test_a_removed_label_leaves_no_trace(members, tmp_path):
    images, labels = members[0], np.array([f"person {code}" for code in members[1]])
    Recognizer().fit(images, labels).save(tmp_path / "changed")
    load(tmp_path / "changed").remove("person 0").save(tmp_path / "changed")
    Recognizer().fit(images[4:], labels[4:]).save(tmp_path / "fresh")
    with Container(tmp_path / "changed") as changed, Container(tmp_path / "fresh") as fresh:
        assert changed.meta == fresh.meta
        for name in changed.names:
            np.testing.assert_array_equal(changed[name], fresh[name])


@pytest.mark.parametrize("method", METHODS)
def test_one_image_under_two_labels_leaves_the_threshold(members, method):
    gallery = Recognizer(method).fit(*members)
    before = gallery.threshold_
    assert gallery.enroll(members[0][[0, 5]], [7, 6]).threshold_ > 0.5 * before


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("count", "shots"), [(1, 1), (1, 2), (2, 1), (8, 1)])
def test_a_small_gallery_says_so_and_names_only_copies(people, method, count, shots):
    gallery = Recognizer(method).fit(
        people[:count, :shots].reshape(-1, 24, 20), np.arange(count).repeat(shots)
    )
    assert gallery.predict(people[:count, 5]).tolist() == list(range(count))
    with pytest.warns(UserWarning, match="too small"):
        assert labels_of(gallery, people[0, [0, 5]]) == [0, None]


@pytest.mark.parametrize(
    "change",
    [
        lambda images: images.astype(">u2") + 65_000,
        lambda images: images.astype("f4") / 64 + 30_000,
        lambda images: images * 1e-30,
        lambda images: images + 1e12,
        lambda images: images > 128,
        lambda images: np.stack([images, images // 2, ~images], axis=-1),
        lambda images: images.repeat(9, axis=1).repeat(14, axis=2),
        lambda images: images.reshape(-1, 1, 480),
        lambda images: images[:, ::5, ::5],
    ],
)
def test_any_kind_of_image(members, people, change):
    gallery = Recognizer().fit(change(members[0]), members[1])
    assert gallery.predict(change(people[:8, 5])).tolist() == list(range(8))


@pytest.mark.parametrize("shape", [(1, 1), (9, 9), (50, 50, 3)])
def test_labels_that_differ_only_in_brightness(shape):
    labels = np.arange(60) % 5
    images = np.random.default_rng(0).normal(20 * labels, 1, (*shape[::-1], 60)).T
    assert Recognizer().fit(images[:30], labels[:30]).score(images[30:], labels[30:]) == 1


def test_identical_images():
    images = np.full((30, 8, 8), 7)
    gallery = Recognizer().fit(images, np.arange(30) % 6)
    assert (gallery.threshold_, gallery.predict(images[:1])[0]) == (None, 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("library", ["array_api_strict", "torch", "dask.array"])
def test_other_array_libraries(members, people, tmp_path, method, library):
    xp = pytest.importorskip(library)
    gallery = Recognizer(method).fit(xp.asarray(members[0].copy()), xp.asarray(members[1]))
    gallery.enroll(people[8, :4], 8).remove(0).save(tmp_path / "g")
    expected = Recognizer(method).fit(*members).enroll(people[8, :4], 8).remove(0)
    for found in (gallery, load(tmp_path / "g")):
        np.testing.assert_allclose(
            [each.distance for each in found.identify(xp.asarray(people[:, 5].copy()))],
            [each.distance for each in expected.identify(people[:, 5])],
            rtol=1e-4,
        )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda gallery, images: gallery.identify(images.mT), "20 × 24.*24 × 20"),
        (lambda gallery, images: gallery.identify(images, k=0), "at least 1"),
        (lambda gallery, images: gallery.identify(images, threshold=np.nan), "at least 0"),
        (lambda gallery, images: gallery.enroll(images * np.nan, 1), "Image 0 is missing"),
        (lambda gallery, images: gallery.enroll(images, [1, 2]), "each of 32 images"),
        (lambda gallery, images: gallery.enroll(images, "7"), "all text or all numbers"),
        (lambda gallery, images: gallery.enroll(images[:2], [7, "7"]), "all text or all numbers"),
        (lambda gallery, images: gallery.remove(1, "7"), "no label '7'. Did you mean 7"),
        (lambda gallery, images: gallery.remove(*range(8)), "empty"),
    ],
)
def test_a_mistake_changes_nothing(members, mistake, message):
    gallery = Recognizer().fit(*members)
    with pytest.raises(ValueError, match=message):
        mistake(gallery, members[0])
    assert gallery.gallery_.labels.tolist() == members[1].tolist()


@pytest.mark.parametrize("setting", [{"false_accept_rate": 5}, {"distance": "l1"}, {"method": 3}])
def test_bad_settings_are_quoted(members, setting):
    with pytest.raises(ValueError, match=f"not {next(iter(setting.values()))!r}"):
        Recognizer(**setting).fit(*members)


def test_save_replaces_only_a_gallery(members, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(FileExistsError):
        Recognizer().fit(*members).save(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_format_version_1(people):
    """The file holds shots 0 to 3 of people 0 to 4, as "a" to "e"."""
    gallery = load(Path(__file__).with_name("version1.gallery"))
    found = gallery.identify(people[:6, 0])
    assert [each.label for each in found] == [*"abcde", None]
    assert max(each.distance for each in found[:5]) < 1e-3  # the maps are still made the same way
    assert gallery.enroll(people[5, :4], "f").predict(people[:6, 5]).tolist() == [*"abcdef"]


@pytest.mark.parametrize("new", [7, 7.0])
def test_enrolling_keeps_the_type_of_the_labels(new):
    stack = np.random.default_rng(0).random((7, 6, 6))
    people = Recognizer(TwoDPCA(3)).fit(stack[:6], np.arange(6, dtype=np.uint64))
    assert people.enroll(stack[6:], new).predict(stack).dtype == np.uint64
    with pytest.raises(ValueError, match="cannot be kept beside"):
        people.enroll(stack[6:], -1)
