"""What a comparison's figures come to, in words."""

import math
from functools import partial

import numpy as np

from ..core.sizes import size_text
from ..recognition.gallery import Gallery
from ..recognition.search import Indices
from .accuracy import Accuracy
from .protocols import Protocol
from .storage import Storage
from .subset import Subset, first_equals

NEGLIGIBLE_DB, VISIBLE_DB = 0.1, 1.0
"""Differences in PSNR under the first are ties, and those over the second are pointed out."""


def storer(rows: list[Storage], held_out: bool) -> Storage:
    """Of one target's rows, the simplest method that is as good as the best."""
    psnrs = np.array([row.held_out_psnr if held_out else row.fitted_psnr for row in rows])
    return rows[np.argmax(psnrs >= psnrs.max() - NEGLIGIBLE_DB)]


def recogniser(subset: Subset, features: Accuracy | None, tuned: Accuracy) -> Accuracy:
    """The self-tuned recogniser, which needs no settings, unless it is clearly beaten."""
    return features if features and is_clearly_better(features, tuned, subset.tested) else tuned


def is_clearly_better(one: Accuracy, other: Accuracy, tested: Indices) -> bool:
    """McNemar's test, at two standard deviations, on the images that only one names rightly.

    An image that several splits test counts as one, by the sum of its wins and losses.
    """
    leads = np.bincount(tested, one.right.astype(int) - other.right)
    return bool(leads.sum() > 2 * math.sqrt(leads @ leads))


def for_storage(subset: Subset, storage: list[Storage], targets: list[float]) -> list[str]:
    return [
        _to_store(subset, [row for row in storage if row.target == target], target)
        for target in targets
    ]


def _to_store(subset: Subset, rows: list[Storage], target: float) -> str:
    if not rows:
        return f"No method stores so small a stack in {target:g} times fewer numbers."
    start = f"To store {target:g} times fewer numbers, at"
    fitted, unseen = storer(rows, held_out=False), storer(rows, held_out=True)
    for_unseen = f"{unseen.held_out_psnr:.1f} dB: `fit {unseen.setting.options}`."
    if subset.is_partial:  # a basis may know a sample by heart, but not the stack behind it
        return f"{start} about {for_unseen}"
    line = f"{start} {fitted.fitted_psnr:.1f} dB: `fit {fitted.setting.options}`."
    if unseen.held_out_psnr > fitted.held_out_psnr + VISIBLE_DB:
        line += f" New images get {fitted.held_out_psnr:.1f} dB from that; for {for_unseen}"
    return line


def for_recognition(subset: Subset, table: list[Accuracy], features: Accuracy | None) -> list[str]:
    if not table:
        return []
    raw, *others, tuned = table
    best = recogniser(subset, features, tuned)
    count = len(np.unique(subset.tested))
    against = partial(_against, raw=raw, tested=subset.tested)
    given = [f"{row.method} is {against(row)}." for row in others if not row.setting]
    guess = np.bincount(subset.codes[subset.tested]).max() / len(subset.tested)
    if best.accuracy <= guess + 2 * math.sqrt(guess * (1 - guess) / count):
        return [
            f"On these {count:,} images, recognition ({best.accuracy:.1%} right) is not clearly "
            f"better than always answering the commonest label ({guess:.1%}).",
            *given,
        ]
    usual = (
        "To recognise: the self-tuned recogniser, `enroll` or `Recognizer()`. "
        f"It is {against(tuned)}."
    )
    if not (features and features.setting):
        return [usual, *given]
    resize = " --resize {}x{}".format(*subset.images.shape[1:3]) if subset.is_shrunk else ""
    options = f"`fit {features.setting.options}{resize}`"
    if best is features:
        return [
            f"To recognise, or for features: {options}. It is {against(best)}, "
            f"and clearly better than the self-tuned recogniser ({tuned.accuracy:.1%}).",
            *given,
        ]
    lean = f"For features, {features.numbers:,} numbers an image: {options}."
    return [usual, f"{lean} It is {against(features)}.", *given]


def for_unknowns(subset: Subset) -> list[str]:
    """What a gallery of these images would make of members' new ones."""
    if subset.labels is None or not subset.splits:
        return []
    gallery = Gallery.fit(subset.images, subset.labels)
    if not gallery.calibration or gallery.calibration.members_named is None:
        return []
    pairs = "; ".join(f"{first} and {second}" for first, second in gallery.look_alikes)
    return [
        f"With {gallery.false_accept_rate:.0%} of strangers named, `identify` would name about "
        f"{gallery.calibration.members_named:.0%} of members' new images."
        + f" These labels look alike: {pairs}."
        * bool(pairs)
    ]


def _against(row: Accuracy, raw: Accuracy, tested: Indices) -> str:
    verdict = "within the noise of"
    if is_clearly_better(row, raw, tested) or is_clearly_better(raw, row, tested):
        verdict = "clearly better than" if row.accuracy > raw.accuracy else "clearly worse than"
    return f"{row.accuracy:.1%} right, {verdict} raw pixels ({raw.accuracy:.1%})"


def notes(rebuilt: Subset, named: Subset, protocol: Protocol, seed: int) -> list[str]:
    held_out = sum(len(fold.test) for fold in rebuilt.folds)
    psnr = (
        f"Fitted PSNR is of the images that the basis was fitted to, and held-out PSNR of "
        f"{held_out:,}, each rebuilt by a basis fitted without it; the peak is "
        f"{rebuilt.data_range:g}. Ratios count coefficients and basis entries, not bytes: for a "
        "small file, use `compress`."
    )
    if protocol:
        return [
            f"PSNR is measured on {_described(rebuilt, seed)}.",
            psnr,
            *_protocol_notes(named, protocol),
        ]
    if named is rebuilt:
        return [f"Measured on {_described(rebuilt, seed)}.", psnr, _accuracy_note(named)]
    return [
        f"PSNR is measured on {_described(rebuilt, seed)}.",
        psnr,
        f"To take in more images, accuracy is measured on shrunk ones: {_described(named, seed)}.",
        _accuracy_note(named),
    ]


def _protocol_notes(subset: Subset, protocol: Protocol) -> list[str]:
    """With what would flatter or depress every figure."""
    splits = [subset.splits[x] for x in subset.main_splits]
    equals = first_equals(subset.images)
    copies = sum(np.isin(equals[test], equals[training]).sum() for training, test, _ in splits)
    codes, count = subset.codes, len(subset.tested)
    strangers = count - sum(np.isin(codes[x.test], codes[x.training]).sum() for x in splits)
    flaws = {
        "are exact copies of a training image": copies,
        "have a label that no training image has, and so count as wrong": strangers,
    }
    return [
        f"Accuracy is measured on all {_described(subset, 0)}: {protocol}. Settings are chosen on "
        "the training images alone."
        + (" Spread is the standard deviation over the splits." if len(splits) > 1 else ""),
        *(f"Of the {count:,} tests, {some:,} {flaw}." for flaw, some in flaws.items() if some),
    ]


def _described(subset: Subset, seed: int) -> str:
    count, *image_shape = subset.images.shape
    text = f"{count:,} images of {size_text(image_shape)}"
    if (labels := subset.codes.max() + 1) < subset.stack_labels:
        text += f" with {labels:,} of the {subset.stack_labels:,} labels"
    elif labels > 1:
        text += f" with {labels:,} labels"
    if subset.is_partial:
        text += f", a random sample of {subset.stack_count:,} (seed {seed}; see `--max-images`)"
    if subset.copies:
        text += f", after leaving out {subset.copies:,} duplicate(s)"
    return text


def _accuracy_note(subset: Subset) -> str:
    if subset.labels is None:
        return "Accuracy needs labels: give `--labels`, or keep each label's images in a subfolder."
    if not subset.splits:
        return "Accuracy needs at least two labels, and a label with two different images."
    alone = len(subset.images) - len(subset.tested)
    return (
        f"Accuracy is of held-out images, in {len(subset.splits)} folds that each choose "
        "settings on their own training images; spread is its standard deviation over the folds."
    ) + (f" Not scored: {alone:,} image(s) with no other of their label." if alone else "")
