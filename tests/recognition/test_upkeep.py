"""Small galleries, clashes, and changes to a gallery."""

import numpy as np
import pytest
from PIL import Image

from eigenimage import Eigenimage, Recognizer, TwoDPCA, load, read_stack

each_method = pytest.mark.parametrize("method", [None, Eigenimage((6, 5))])


def named(people, images):
    return np.array([found.label for found in people.identify(images)])


def parts(people, labels, count, seed):
    """One shape in several colours, with camera noise."""
    colours = np.array(
        [[9, 2, 2], [2, 9, 2], [2, 2, 9], [9, 9, 2], [9, 2, 9], [2, 9, 9], [6, 6, 6]]
    )
    clean = people[0, 0, ..., None] * colours[np.repeat(labels, count), None, None] / 10
    return np.random.default_rng(seed).normal(clean, 3), np.repeat(labels, count)


@pytest.mark.parametrize(("labels", "count"), [(6, 10), (4, 100), (2, 20), (1, 30)])
def test_one_part_in_a_few_colours_is_named(people, labels, count):
    gallery = Recognizer().fit(*parts(people, range(labels), count, 0))
    images, truth = parts(people, range(labels), 30, 1)
    assert np.mean(named(gallery, images) == truth) > 0.9
    assert set(named(gallery, parts(people, [6], 30, 2)[0])) == {None}


def test_people_added_one_at_a_time_are_named_steadily(orl):
    faces, gallery, shares = orl.reshape(40, 10, 112, 92), Recognizer(), []
    for person in range(10):
        gallery.enroll(faces[person, :5], person)
        found = named(gallery, faces[: person + 1, 5:].reshape(-1, 112, 92))
        shares.append(np.mean(found == np.arange(person + 1).repeat(5)))
        assert np.mean(named(gallery, orl[200::2]) != None) < 0.04  # noqa: E711
    assert min(shares[4:]) > 0.6
    assert np.diff(shares[1:]).min() > -0.15


def test_one_person_under_two_labels_is_pointed_out_and_can_be_merged(orl):
    known, person = np.arange(400) % 10 < 5, np.arange(400) // 10
    gallery = (
        Recognizer().fit(orl[:100][known[:100]], person[:100][known[:100]]).enroll(orl[15:20], 99)
    )
    assert gallery.look_alikes_ == [(1, 99)]
    assert gallery.rename(99, 1).counts_ == dict.fromkeys(range(10), 5) | {1: 10}
    assert gallery.look_alikes_ == []
    assert gallery.members_named_ > 0.7


@each_method
def test_enrolled_images_are_not_doubled(members, people, method):
    gallery = Recognizer(method).fit(*members)
    with pytest.warns(UserWarning, match="given as 0 were left out: they are enrolled already"):
        gallery.enroll(people[0], 0)
    with pytest.warns(UserWarning, match="given as 9 .* already, as 1"):
        gallery.enroll(people[1, :4], 9)
    assert gallery.counts_ == dict.fromkeys(range(8), 4) | {0: 6}


@pytest.mark.parametrize("other", ["ZOE", "zoe ", "zo\u200be"])
def test_labels_that_differ_unseen_are_named(people, other):
    with pytest.warns(UserWarning, match="differ only in case"):
        Recognizer().fit(people[0], ["zoe"] * 6).enroll(people[1], other)


@each_method
@pytest.mark.parametrize("convert", [lambda x: x.astype("u2") * 257, lambda x: x / 255])
def test_probes_of_another_depth_are_refused(members, method, convert):
    images, labels = members
    for known, asked in (images, convert(images)), (convert(images), images):
        with pytest.raises(ValueError, match="same depth"):
            Recognizer(method).fit(known, labels).identify(asked)
    assert (
        len(Recognizer(method).fit(images, labels).identify(np.stack([0 * images[0]]) * 1.0)) == 1
    )


def test_yang_needs_a_method(members):
    with pytest.raises(ValueError, match="TwoDPCA"):
        Recognizer(distance="yang").fit(*members)


def test_one_label_for_all_goes_with_no_other_source(run, tmp_path):
    outcome = run("enroll", tmp_path / "g", tmp_path, "--label", "zoe", "--label-level", "1")
    assert "cannot go with" in outcome.err


def test_a_subclass_is_what_gets_measured(members, people, tmp_path):
    class Blind(TwoDPCA):
        def transform(self, X):
            return 0 * super().transform(X)

    gallery = Recognizer(Blind(3)).fit(*members)
    assert set(gallery.predict(people[:8, 5])) == {0}
    with pytest.raises(ValueError, match="Pickle"):
        gallery.save(tmp_path / "g")


@each_method
def test_scores_for_every_label(members, people, method):
    gallery, probes = Recognizer(method).fit(*members), people[:8, 5]
    chances, scores = gallery.predict_proba(probes), gallery.decision_function(probes)
    assert chances.argmax(axis=1).tolist() == scores.argmax(axis=1).tolist() == list(range(8))
    assert chances.sum(axis=1) == pytest.approx(1)
    assert len(gallery.transform(probes)) == 8


def test_the_rate_changes_without_fitting_again(members):
    gallery = Recognizer().fit(*members)
    before = gallery.threshold_
    assert gallery.set_params(false_accept_rate=1e-5).threshold_ < before


@pytest.fixture
def home(tmp_path, monkeypatch, people):
    monkeypatch.chdir(tmp_path)
    for name, shots in zip(["zoe", "unknown", "max"], people, strict=False):
        for number, image in enumerate(shots):
            (folder := tmp_path / "new" / name / f"day{number // 3}").mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(image).save(folder / f"{name}__{number}.png")


def test_labels_from_a_level_or_a_pattern(home):
    expected = ["max"] * 6 + ["unknown"] * 6 + ["zoe"] * 6
    for options in {"label_level": 1}, {"label_level": -2}, {"label_pattern": "(.*)__"}:
        assert read_stack("new", **options).labels.tolist() == expected
    for options in {"label_level": 3}, {"label_pattern": "obj"}, {"label_pattern": "("}:
        with pytest.raises(ValueError, match=r"no folder|finds nothing|no regular"):
            read_stack("new", **options)


def test_the_upkeep_commands(run, home):
    assert "day0, day1" in run("enroll", "by_day", "new", "--label-level", 2).out
    report = run("enroll", "g", "new", "--label-level", 1, "--json").json
    assert (report["as"], report["members_named"] > 0) == (["max", "unknown", "zoe"], True)
    assert "enrolled already" in run("enroll", "g", "new", "--label-level", 1).err
    outcome = run("identify", "g", "new/unknown", "new/zoe", "--label-pattern", "(.*)__")
    assert '"unknown"' in outcome.out
    assert "Of 12 images of members, 100.0% were named rightly" in outcome.err
    assert run("rename", "g", "unknown", "max", "--json").json["merged"]
    assert run("remove", "g", "--image", "zoe/day0/zoe__1.png", "--image", "#0").status == 0
    assert run("labels", "g", "--json").json == [
        {"label": "max", "images": 11},
        {"label": "zoe", "images": 5},
    ]
    assert run("enroll", "g", "--false-accept-rate", 0.05).status == 0
    assert load("g").false_accept_rate == 0.05


def test_a_second_label_for_one_person_costs_the_others_nothing(orl):
    losses = []
    for faces in orl.reshape(4, 10, 10, 112, 92):
        probes, truth = faces[1:, 5:].reshape(-1, 112, 92), np.arange(1, 10).repeat(5)
        gallery = Recognizer().fit(faces[:, :5].reshape(-1, 112, 92), np.arange(10).repeat(5))
        before = np.mean(named(gallery, probes) == truth)
        losses.append(before - np.mean(named(gallery.enroll(faces[0, 5:], 99), probes) == truth))
    assert np.mean(losses) < 0.03
