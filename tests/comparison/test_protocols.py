"""The literature's protocols, and methods of one's own."""

import csv

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GroupKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from eigenimage import Eigenimage, Fisherfaces, TwoDPCA, compare, write_report, write_stack

FIRST_FOUR = [(np.flatnonzero(np.arange(60) % 10 < 4), np.flatnonzero(np.arange(60) % 10 >= 4))]


class Blind(TwoDPCA):
    def transform(self, X):
        return 0 * super().transform(X)


def by_name(result):
    return {row.method: row for row in result.recognition}


@pytest.mark.parametrize(
    ("options", "cv"),
    [
        ({"train_first": 4}, FIRST_FOUR),
        ({"cv": FIRST_FOUR}, FIRST_FOUR),
        ({"cv": 3}, 3),
        ({"cv": (shuffled := StratifiedShuffleSplit(4, test_size=0.5, random_state=0))}, shuffled),
        ({"cv": GroupKFold(2), "groups": np.arange(60) % 2}, GroupKFold(2)),
    ],
)
def test_accuracy_is_scikit_learns(labelled, options, cv):
    images, labels = labelled()
    flat = images.reshape(60, -1).astype(float)
    lda = make_pipeline(PCA(8, svd_solver="full"), LinearDiscriminantAnalysis())
    result = compare(images * 1.0, labels, methods=["eigenfaces", "fisherfaces", lda], **options)
    points = {(row.method, row.numbers): row for row in result.recognition_curves}
    pairs = [
        (result.recognition[0], "passthrough"),
        (by_name(result)["PCA + LinearDiscriminantAnalysis"], lda),
        (by_name(result)["fisherfaces"], Fisherfaces()),
        (points["fisherfaces", 2], Fisherfaces(2)),
        (points["eigenfaces", 7], PCA(7, svd_solver="full")),
    ]
    for row, method in pairs:
        pipeline = make_pipeline(method, KNeighborsClassifier(1))
        scores = cross_val_score(pipeline, flat, labels, cv=cv, groups=options.get("groups"))
        assert row.accuracy == pytest.approx(scores.mean())
        assert row.spread == (pytest.approx(scores.std(ddof=1)) if len(scores) > 1 else None)
    assert all(row.fit_seconds > 0 < row.recognition_seconds for row in result.recognition)


def test_a_test_stack_is_one_split_and_plays_no_part_in_the_settings(labelled):
    images, labels = labelled()
    ((training, test),), options = FIRST_FOUR, {"methods": ["eigenimage", "e2dpca"], "r": [2, 3]}
    expected = compare(images, labels, train_first=4, **options).recognition
    rows, others = (
        compare(
            images[training], labels[training], test=images[test], test_labels=x, **options
        ).recognition
        for x in (labels[test], labels[test][::-1])
    )
    assert [(x.setting, x.accuracy) for x in rows] == [(x.setting, x.accuracy) for x in expected]
    assert [row.setting for row in rows] == [row.setting for row in others]


def test_random_draws_take_k_of_each_label_and_give_a_curve(labelled, tmp_path):
    images, labels = labelled()
    result = compare(images, labels, train_per_label=[5, 1, 2], repeats=4, r=[2])
    splits = result.recognition_sample.splits
    assert [split.k for split in splits] == [1] * 4 + [2] * 4 + [5] * 4
    assert all(set(np.bincount(labels[split.training])) == {split.k} for split in splits)
    assert len({split.training.tobytes() for split in splits}) == 12
    curves = np.reshape([row.accuracy for row in result.k_curves], (3, 8))
    assert curves[0].mean() < curves[2].mean()
    assert np.ptp(curves[0, :-1]) < 0.1  # though one image a label says nothing of the settings
    assert result.k_curves[-8:] == result.recognition
    write_report(tmp_path / "page.html", result)
    assert "against the training images" in (tmp_path / "page.html").read_text()


def test_own_methods_are_measured_as_they_are_and_their_names_stay_text(labelled, tmp_path):
    images, labels = labelled()
    rows = by_name(compare(images, labels, methods=[Blind(2), Eigenimage(2), Eigenimage(3)]))
    assert rows["Blind"].accuracy == pytest.approx(1 / 6)
    assert [rows[f"Eigenimage(n_components={k})"].numbers for k in (2, 3)] == [4, 9]
    result = compare(images, labels, methods={"=1+$<b>^{$": PCA(3)})
    result.to_csv(tmp_path / "table.csv")
    write_report(tmp_path / "page.html", result)
    assert ",'=1+$<b>^{$," in (tmp_path / "table.csv").read_text()
    assert "$<b>" not in (tmp_path / "page.html").read_text()


def test_what_would_skew_every_figure_is_said(labelled):
    images, labels = labelled()
    result = compare(
        images[:40], labels[:40], test=images[37:], test_labels=labels[37:], methods="2dpca"
    )
    assert "Of the 23 tests, 3 are exact copies" in str(result)
    assert "20 have a label that no training image has" in str(result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"train_first": 10}, "No label has more than 10"),
        ({"train_first": 0}, "from 1 up"),
        ({"train_first": 2, "cv": 3}, "one protocol"),
        ({"train_first": 2, "repeats": 3}, "--train-per-label"),
        ({"cv": [(np.arange(40), np.arange(30, 60))]}, "also trains on"),
        ({"test": np.ones((4, 11, 13))}, "11 × 13, but the others are 13 × 11"),
        ({"test": np.full((1, 13, 11), 99)}, "no labels"),
        ({"test": np.full((1, 13, 11), 99), "test_labels": [77]}, "No test image has a label"),
        ({"test": np.full((1, 13, 11), 0.5), "test_labels": [1]}, "same depth"),
        ({"methods": ["magic"]}, "Choose from"),
        ({"methods": [PCA]}, "must be a transformer"),
        ({"methods": [PCA(2)], "labels": None}, "needs labels"),
    ],
)
def test_mistakes_are_named(labelled, options, cause):
    images, labels = labelled()
    with pytest.raises(ValueError, match=cause):
        compare(images, **{"labels": labels, "methods": "2dpca"} | options)


def test_the_command(run, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = labelled()
    for name, rows in zip(("train", "test"), FIRST_FOUR[0], strict=True):
        write_stack(f"{name}.npy", images[rows])
        np.savetxt(f"{name}.txt", labels[rows], "%d")
    line = "compare train.npy --labels train.txt --method 2dpca,2dlda"
    given = run(*f"{line} --test test.npy --test-labels test.txt --json".split()).json
    expected = compare(images, labels, methods=["2dpca", "2dlda"], train_first=4).recognition
    assert [row["accuracy"] for row in given["recognition"]] == [row.accuracy for row in expected]
    assert run(*f"{line} --train-per-label 1-3 --repeats 2 --csv a.csv".split()).status == 0
    with (tmp_path / "a.csv").open() as file:
        assert {row["k"] for row in csv.DictReader(file) if row["table"] == "k_curves"} == {*"123"}
    assert "input" in run(*f"{line} --test test.npy --csv test.npy --force".split()).err
    assert "2,5 or 1-5" in run(*f"{line} --train-first five".split()).err


def test_the_e2dpca_papers_figures_lie_on_the_curves(orl):
    result = compare(orl, np.arange(400) // 10, train_first=5, ratios=[100])
    found = {(row.method, str(row.setting)): row.accuracy for row in result.recognition_curves}
    expected = {
        ("eigenfaces", "34"): 0.885,
        ("2dpca", "8, rows"): 0.915,
        ("2dpca", "4, columns"): 0.915,
        ("eigenimage", "16 × 16"): 0.92,
        ("eigenimage", "12 × 12"): 0.915,
        ("e2dpca", "20, rows, r = 21"): 0.93,
        ("e2dpca", "18, columns, r = 6"): 0.925,
        ("e2dpca", "10, rows, r = 23"): 0.915,
        ("e2dpca", "16, columns, r = 23"): 0.915,
    }
    assert {name: found[name] for name in expected} == expected
    assert str(max(result.r_curves, key=lambda row: row.accuracy).setting) == "20, rows, r = 21"
    assert by_name(result)["e2dpca"].accuracy < 0.93
