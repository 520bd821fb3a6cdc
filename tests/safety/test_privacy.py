"""What a pickled model, and a gallery after `remove`, tell of the images."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_basis, discriminants, family, images
from sklearn.base import clone
from sklearn.decomposition import PCA

from eigenimage import Eigenfaces, Eigenimage, Fisherfaces, Recognizer, load, psnr
from eigenimage.core.conversion import as_stack

IMAGES = images(51, 24, 20, dtype="uint8")
LABELS = np.r_[np.arange(50) % 10, 99]


@pytest.mark.parametrize(
    "model",
    [*family(), *discriminants(), *map(Recognizer, [Eigenfaces(5), Fisherfaces(), PCA(5)])],
    ids=repr,
)
def test_a_pickle_holds_no_training_image(model):
    data = pickle.dumps(clone(model).fit(IMAGES, LABELS))
    assert not any(IMAGES[3].astype(dtype).tobytes() in data for dtype in ("u1", "f4", "f8"))


def test_nor_does_one_of_a_model_that_was_given_batches():
    assert IMAGES[3].tobytes() not in pickle.dumps(Eigenimage(3).partial_fit(IMAGES))


@pytest.mark.parametrize("model", [Eigenfaces(6, whiten=True), *discriminants()], ids=repr)
def test_a_removed_label_leaves_a_whitened_or_discriminant_gallery(model, tmp_path):
    names, kept = np.char.add("person", LABELS.astype(str)), LABELS != 3
    Recognizer(model).fit(IMAGES, names).remove("person3").save(tmp_path / "g")
    people = load(tmp_path / "g")
    points = people.transform(IMAGES[kept])
    assert_allclose(people.gallery_.placed.points.reshape(points.shape), points, atol=2e-3)
    assert_allclose(points.mean(axis=0), 0, atol=2e-3)
    assert people.gallery_.refits.fitted == kept.sum()
    assert [answer.label for answer in people.identify(IMAGES[kept])] == names[kept].tolist()


def test_only_a_pickle_forgets_how_to_go_on():
    model = Eigenfaces(5).fit(IMAGES[:30])
    with pytest.raises(ValueError, match="cannot take more"):
        pickle.loads(pickle.dumps(model)).partial_fit(IMAGES[30:])
    continued = copy.deepcopy(model).partial_fit(IMAGES[30:])
    assert_same_basis(continued.basis_, Eigenfaces(5).fit(IMAGES).basis_, 1e-4)


def test_with_every_component_the_gallery_is_one_fitted_without_the_label(tmp_path):
    Recognizer(Eigenfaces(50)).fit(IMAGES, LABELS).remove(99).save(tmp_path / "g")
    found = load(tmp_path / "g").gallery_
    expected = Recognizer(Eigenfaces(49)).fit(IMAGES[:50], LABELS[:50]).gallery_
    assert_same_basis(found.space.basis, expected.space.basis, 2e-3)
    assert_allclose(found.placed.points, expected.placed.points, atol=0.1)
    assert found.space.basis.count == 50


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("model", family(), ids=repr)
def test_what_stays_is_centred_uncorrelated_and_not_stale(model, channels):
    stack = images(51, 24, 20, *channels, dtype="uint8")
    people = Recognizer(model).fit(stack[:41], LABELS[:41]).enroll(stack[41:], LABELS[41:])
    gallery = people.remove(3).remove(4, 99).gallery_
    kept = ~np.isin(LABELS, (3, 4, 99))
    basis = gallery.space.basis
    assert_allclose(gallery.placed.points, gallery.space.points(as_stack(stack[kept])), atol=2e-3)
    assert basis.count == kept[:41].sum()
    fitted = np.moveaxis(
        basis.project(stack[kept][: basis.count]).reshape(
            basis.count, *basis.coefficient_shape[:2], -1
        ),
        3,
        1,
    )
    if not basis.fold.pads(24, 20):
        assert_allclose(fitted.mean(axis=0), 0, atol=2e-3)
    if basis.is_multilinear:
        return
    lines = fitted.mT if (basis.second or basis).right is None else fitted
    scatter = np.einsum("ncij,ncik->jk", lines, lines)
    assert_allclose(
        scatter, np.diag((basis.second or basis).sides[-1].values), atol=1e-4 * scatter.max()
    )
    assert (people.predict(stack[kept]) == LABELS[kept]).all()


@pytest.mark.parametrize("components", [20, 45, 100])
def test_a_removed_face_is_rebuilt_no_better_than_a_strangers(orl, components):
    person, shot = np.divmod(np.arange(400), 10)
    enrolled = (shot < 5) & (person < 30)
    for gone in (0, 7, 22):
        stay = enrolled & (person != gone)
        removed = (
            Recognizer(Eigenfaces(components)).fit(orl[enrolled], person[enrolled]).remove(gone)
        )
        fresh = Recognizer(Eigenfaces(components)).fit(orl[stay], person[stay])
        faces = orl[enrolled & ~stay]
        ours, theirs = (
            psnr(faces, x.gallery_.space.basis.reconstruct(faces)) for x in (removed, fresh)
        )
        assert ours < theirs + 0.25
        probes = (shot >= 5) & (person < 30) & (person != gone)
        assert (
            removed.score(orl[probes], person[probes])
            > fresh.score(orl[probes], person[probes]) - 0.03
        )


def test_a_basis_made_only_of_the_removed_is_refused():
    people = Recognizer(Eigenfaces(3)).fit(IMAGES[:5], ["a"] * 5).enroll(IMAGES[5:], "b")
    with pytest.raises(ValueError, match="Fit a new gallery"):
        people.remove("a")
    assert people.classes_.tolist() == ["a", "b"]
