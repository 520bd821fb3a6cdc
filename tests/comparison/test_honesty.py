"""Nothing about the test images may raise a score."""

import re

import numpy as np
import pytest

from eigenimage import psnr
from eigenimage.core.conversion import as_stack
from eigenimage.evaluation.comparison import compare
from eigenimage.evaluation.subset import draw_subsets


def accuracies(rows):
    return [row.accuracy for row in rows]


def test_random_labels_give_chance_although_the_curves_peak_above_it():
    rng = np.random.default_rng(0)
    table, peaks = [], []
    for _ in range(4):
        result = compare(rng.normal(size=(100, 6, 5)), np.arange(100) % 4, r=[2])
        table.append(accuracies(result.recognition))
        peaks.append(max(accuracies(result.recognition_curves)))
        assert "not clearly better than always answering" in result.recommendation[0]
    assert np.mean(table, axis=0) == pytest.approx(0.25, abs=0.06)
    assert np.mean(table) < 0.27 < 0.3 < np.mean(peaks)


@pytest.mark.parametrize("noise", [0, 1], ids=["exact", "saved again"])
def test_duplicates_change_no_figure(labelled, compared, noise):
    images, labels = labelled()
    rng = np.random.default_rng(0)
    again = np.r_[np.arange(60), [7] * 25]
    copies = images[again] + rng.integers(-noise, noise + 1, (85, 13, 11))
    padded = np.concat([images, copies.clip(0, 255).astype(np.uint8)])
    result = compare(padded, np.r_[labels, labels[again]])
    assert accuracies(result.recognition) == accuracies(compared.recognition)
    assert max(accuracies(result.recognition)) < 1
    assert result.storage == compared.storage
    assert "85 duplicate" in result.notes[0]


def test_an_image_filed_under_two_labels_counts_once(labelled):
    images, labels = labelled()
    _, sample = draw_subsets(
        as_stack(np.concat([images, images[:3]])), np.r_[labels, 5, 5, 5], None, 0
    )
    assert np.array_equal(sample.positions, np.arange(60))


def test_tight_labels_and_dark_images_are_not_taken_for_duplicates(labelled):
    rng = np.random.default_rng(0)
    labels = np.arange(40) // 10
    tight = rng.normal(size=(4, 8, 8))[labels] + 1e-3 * rng.normal(size=(40, 8, 8))
    lit = labelled(4)[0] * np.where(np.arange(40) % 2, 1, 0.01)[:, None, None]
    for images in (tight, lit):
        assert draw_subsets(as_stack(images), labels, None, 0)[1].copies == 0


def test_no_image_is_taken_for_one_of_its_own_fold(compared):
    sample = compared.recognition_sample
    assert [len(split.test) for split in sample.splits] == [12] * 5
    folds = sample.tested.argsort() // 12
    for row in compared.recognition + compared.recognition_curves:
        assert np.all(folds[row.nearest] != folds[sample.tested])


def test_a_basis_that_knows_a_sample_by_heart_is_not_advised_for_the_stack():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(400, 24, 24))
    result = compare(images, ratios=[4], max_images=10)
    assert max(row.fitted_psnr - row.held_out_psnr for row in result.storage) > 1
    (line,) = result.recommendation
    (row,) = (row for row in result.storage if f"`fit {row.setting.options}`" in line)
    rebuilt = row.setting.recipe.fit(images).reconstruct(images)
    whole = psnr(images, rebuilt, result.storage_sample.data_range)
    assert whole == pytest.approx(float(re.search(r"about (\S+) dB", line)[1]), abs=1)


def test_advice_for_a_stack_warns_where_it_fails_new_images(labelled):
    rng = np.random.default_rng(0)
    few = labelled(6, 1, (24, 24))[0][np.r_[:6, [0] * 30]] + rng.normal(size=(36, 24, 24))
    (line,) = compare(few, ratios=[5]).recommendation
    assert "eigenfaces" in line.partition("New images get")[0]
    assert "eigenimage" in line.partition("New images get")[2]


def test_pixels_are_advised_where_they_clearly_beat_the_self_tuned_recogniser():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 12
    # The labels differ only by a fine pattern in a few pixels, which smoothing hides.
    images = rng.normal(size=(120, 64, 64))
    images[:, 20:24] += 2 * rng.normal(size=(12, 4, 32)).repeat(2, axis=2)[labels] * ([1, -1] * 32)
    result = compare(images, labels, ratios=[50], r=[2])
    assert result.recogniser is result.features
    assert result.features.accuracy > result.recognition[-1].accuracy + 0.1
    assert result.features.setting.options in result.recommendation[0]
