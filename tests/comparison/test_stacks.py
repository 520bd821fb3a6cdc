"""Stacks of every kind and size."""

import numpy as np
import pytest

from eigenimage.core.conversion import as_stack
from eigenimage.evaluation.comparison import compare
from eigenimage.evaluation.subset import draw_subsets
from eigenimage.report.comparison import write_report

pytestmark = pytest.mark.filterwarnings("error")


class Endless:
    """Images that are made as they are read."""

    def __init__(self, shape):
        self.shape, self.dtype, self.made = shape, np.dtype(np.uint8), 0

    def __getitem__(self, span):
        start, stop, _ = span.indices(self.shape[0])
        self.made += stop - start
        generators = map(np.random.default_rng, range(start, stop))
        return np.stack([rng.integers(0, 256, self.shape[1:], np.uint8) for rng in generators])


@pytest.mark.parametrize(
    "convert",
    [
        lambda images: (images.astype(np.uint16) + 65_000).astype(">u2"),
        lambda images: images.astype(np.float32) + 30_000,
        lambda images: images * 1e-20,
    ],
    ids=["16-bit", "offset", "faint"],
)
def test_the_pixels_scale_changes_nothing(labelled, compared, convert):
    images, labels = labelled()
    assert np.ptp(images) == 255
    result = compare(convert(images), labels)
    for ours, usual in zip(result.storage, compared.storage, strict=True):
        assert ours.held_out_psnr == pytest.approx(usual.held_out_psnr, abs=0.01)
    for ours, usual in zip(result.recognition, compared.recognition, strict=True):
        assert ours.accuracy == pytest.approx(usual.accuracy, abs=0.02)


@pytest.mark.parametrize(
    ("shape", "labels"),
    [
        ((2, 9, 9), None),
        ((3, 1, 1), [0, 0, 1]),
        ((4, 2, 2), [0, 0, 1, 1]),
        ((12, 1, 40), [0, 1] * 6),
        ((12, 7, 6, 3), [0, 1] * 6),
        ((12, 7, 6, 2), None),
    ],
)
def test_tiny_and_odd_stacks_get_an_answer_and_a_page(shape, labels, tmp_path):
    result = compare(np.random.default_rng(0).random(shape), labels)
    assert len(result.recommendation) >= 3
    assert bool(result.recognition) == bool(labels)
    assert all(np.isfinite([row.fitted_psnr, row.held_out_psnr]).all() for row in result.storage)
    write_report(tmp_path / "page.html", result)
    assert ("Mistakes" in (tmp_path / "page.html").read_text()) == bool(labels)


def test_flat_images_are_rebuilt_exactly():
    images = np.arange(20, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    assert min(row.held_out_psnr for row in compare(images, np.arange(20) // 10).storage) > 100


@pytest.mark.parametrize(
    ("labels", "note"),
    [(None, "needs labels"), (["a"] * 60, "two labels"), (np.arange(60), "two different images")],
)
def test_without_usable_labels_only_storage_is_compared(labelled, labels, note):
    result = compare(labelled()[0], labels, ratios=[5], r=[2])
    assert (result.recognition, result.recogniser) == ([], None)
    assert len(result.storage) == 6
    assert note in result.notes[-1]


def test_a_label_with_one_image_can_mislead_but_is_not_scored(labelled):
    images, labels = labelled(3)
    labels[20:] = np.arange(10, 20)
    result = compare(images, labels, r=[2])
    assert all(len(row.right) == 20 for row in result.recognition)
    assert any(row.nearest.max() >= 20 for row in result.recognition_curves)
    assert any("Not scored: 10" in note for note in result.notes)


def test_a_huge_stack_is_sampled_by_seed_and_says_so():
    stack = Endless((10**7, 6, 6))
    result = compare(stack, max_images=50, seed=3)
    assert stack.made == 50
    assert "a random sample of 10,000,000 (seed 3" in result.notes[0]
    again, other = (draw_subsets(as_stack(stack), None, 50, seed)[0].positions for seed in (3, 4))
    assert np.array_equal(result.storage_sample.positions, again)
    assert not np.array_equal(again, other)


@pytest.mark.parametrize("each", [2, 50])
def test_a_sample_of_many_labels_has_several_images_of_each(each):
    labels = np.arange(100_000) // each
    _, sample = draw_subsets(as_stack(Endless((100_000, 4, 4))), labels, 400, 0)
    assert len(sample.images) == 400
    assert len(sample.tested) > 0.98 * 400


def test_large_images_are_rebuilt_whole_and_recognised_shrunk():
    rebuilt, named = draw_subsets(as_stack(Endless((40, 1024, 1024))), np.arange(40) % 4, None, 0)
    assert (rebuilt.images.shape, named.images.shape) == ((16, 1024, 1024), (40, 128, 128))


def test_advice_from_shrunk_images_says_to_resize(labelled, monkeypatch):
    monkeypatch.setattr("eigenimage.evaluation.subset.LARGE_IMAGE", 100)
    monkeypatch.setattr("eigenimage.evaluation.subset.SHRUNK_IMAGE", 64)
    result = compare(*labelled(shape=(16, 16)), r=[2])
    assert result.recognition[0].numbers == 64
    assert "--resize 8x8" in str(result)
    assert "PSNR is measured on 60 images of 16 × 16" in result.notes[0]


@pytest.mark.parametrize("max_images", [None, 59])
def test_infinity_is_named_by_its_place_in_the_stack(labelled, max_images):
    images = labelled()[0].astype(float)
    images[58, 0, 0] = np.inf
    with pytest.raises(ValueError, match="Image 58 holds infinity"):
        compare(images, max_images=max_images)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (np.ones((1, 4, 4)), {}, "has only one"),
        (np.ones((9, 4, 4)), {}, "these 9 are all alike"),
        (Endless((9, 5000, 5000)), {}, "--resize"),
        (np.eye(4)[:, None], {"labels": [1, 2]}, "each of 4 images"),
        (np.eye(4)[:, None], {"ratios": [0.5]}, "at least 1"),
        (np.eye(4)[:, None], {"ratios": [np.nan]}, "at least 1"),
        (np.eye(4)[:, None], {"r": [0]}, "Each r"),
        (np.eye(4)[:, None], {"max_images": 1}, "at least 2"),
        (np.eye(4)[:, None], {"seed": -1}, "seed"),
    ],
)
def test_what_cannot_be_compared_is_refused(images, options, message):
    with pytest.raises(ValueError, match=message):
        compare(images, **options)
