"""Which method, at what size, for these images?"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.blocks import prepare
from ..core.conversion import as_images
from ..core.sizes import size_text
from ..core.stack import Stack
from ..core.survey import evenly_spaced
from ..io.paths import StrPath
from ..io.tables import write_table
from ..recognition.labels import joined_labels
from ..recognition.upkeep import check_depth
from . import advice
from .accuracy import Accuracy
from .contenders import sorted_out
from .protocols import Protocol
from .recognition import recognition
from .settings import EVERY_RANK, Scope
from .storage import Storage, best_storage, storage_curves
from .subset import Subset, draw_subsets, labels_of, whole_experiment
from .sweep import sweep

RATIOS = (20.0, 10.0, 5.0)
LONGEST_SIDE = 4096
TABLES = ("storage", "recognition", "storage_curves", "recognition_curves", "r_curves", "k_curves")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Printing it gives the recommendation and the notes.

    A row of accuracy has `method`, `setting`, `numbers`, `accuracy`, `spread` and `k`, and in a
    table `fit_seconds` and `recognition_seconds`. A row of storage has `target`, `method`,
    `setting`, `numbers`, `ratio`, `fitted_psnr` and `held_out_psnr`.

    Attributes
    ----------
    storage : list of rows
        Each method's best setting at each ratio that was asked for.
    storage_curves : list of rows
        The same at many more ratios.
    recognition : list of rows
        Raw pixels, each method, and the self-tuned recogniser. Empty without usable labels.
    recognition_curves : list of rows
        Accuracy against dimension: each setting on its own. The highest of these is optimistic, as
        it is picked after the test.
    r_curves : list of rows
        Those highest points of E2DPCA, for each direction and r.
    k_curves : list of rows
        The table for each number of training images a label.
    recogniser, features : row or None
        The row to recognise with, and the smallest that is about as good as the best.
    recommendation, notes : list of str
        What to use, and what the figures were measured on.

    References
    ----------
    The columns are explained in docs/choosing.md.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import compare
    >>> result = compare(load_digits().images[:300], methods=["eigenimage"], ratios=[4])
    >>> [(row.method, row.numbers) for row in result.storage]
    [('eigenimage', 15)]
    """

    storage_sample: Subset
    recognition_sample: Subset
    storage: list[Storage]
    storage_curves: list[Storage]
    recognition: list[Accuracy]
    recognition_curves: list[Accuracy]
    r_curves: list[Accuracy]
    k_curves: list[Accuracy]
    recogniser: Accuracy | None
    features: Accuracy | None
    recommendation: list[str]
    notes: list[str]
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return "\n".join(self.recommendation + self.notes)

    def as_dict(self) -> dict[str, Any]:
        """Give plain values, in which a setting is its method's keyword arguments."""
        return {
            "images": self.storage_sample.stack_count,
            "rebuilt": len(self.storage_sample.images),
            "scored": len(np.unique(self.recognition_sample.tested)),
            "duplicates": self.recognition_sample.copies,
            "recommendation": self.recommendation,
            "notes": self.notes,
        } | {name: list(map(_plain_row, getattr(self, name))) for name in TABLES}

    def to_csv(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write every row of every table and curve, with a column that says which it is of.

        Parameters
        ----------
        path : path
            Where to write.
        overwrite : bool, default=False
            Replace an existing file. An input is never replaced.
        """
        rows = [_flat_row(name, row) for name in TABLES for row in getattr(self, name)]
        write_table(path, rows, overwrite=overwrite, inputs=self.files)


def compare(
    images: Any,
    labels: Any = None,
    *,
    methods: Iterable[Any] | None = None,
    train_first: int | Iterable[int] | None = None,
    train_per_label: int | Iterable[int] | None = None,
    repeats: int | None = None,
    test: Any = None,
    test_labels: Any = None,
    cv: Any = None,
    groups: Any = None,
    ratios: Iterable[float] = RATIOS,
    r: Iterable[int] = (),
    max_images: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Compare methods on a stack: by PSNR against stored numbers, and by accuracy.

    Accuracy is that of one nearest neighbour, by default in five folds of a sample. Any one of
    `train_first`, `train_per_label`, `test` and `cv` sets another protocol, on all the images.

    Parameters
    ----------
    images : stack of shape (n, h, w) or (n, h, w, c)
        In memory, or lazy.
    labels : array of shape (n,), optional
        By default the stack's own, if it has any.
    methods : list or dict, optional
        Names such as "eigenfaces", whose settings are swept, and scikit-learn transformers, which
        are measured for accuracy as they are. A dict names them. By default the six unsupervised
        methods for images.
    train_first : int or list of int, optional
        Train on the first k images of each label, and test the others. Several k give a curve.
    train_per_label : int or list of int, optional
        The same, with k images drawn at random.
    repeats : int, default=10
        The number of those draws.
    test : stack, optional
        Train on all of `images`, and test these.
    test_labels : array, optional
        By default the test stack's own.
    cv : int, splitter or iterable of (training, test) rows, optional
        As in scikit-learn.
    groups : array of shape (n,), optional
        For a splitter that takes them.
    ratios : list of float, default=(20, 10, 5)
        The compression ratios at which each method's best setting is wanted.
    r : list of int, optional
        The numbers of lines that E2DPCA joins. By default up to three, or with a protocol of one
        split also every r up to 24.
    max_images : int, optional
        The size of the random sample that stands for a larger stack. By default 2,000, or fewer
        where that would be over 2²⁴ pixels. With a protocol it applies to PSNR alone.
    seed : int, default=0
        Of the sample, the folds and the draws.

    Returns
    -------
    Comparison

    References
    ----------
    The protocols are those of the papers that `Eigenimage` and `E2DPCA` cite.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from eigenimage import compare
    >>> digits = load_digits()
    >>> result = compare(digits.images, digits.target, methods=["2dpca", PCA(20)], train_first=20)
    >>> [row.method for row in result.recognition]
    ['raw pixels', '2dpca', 'PCA', 'self-tuned']
    """
    ratios, joins = list(ratios), list(r)
    _check(ratios, joins, max_images, seed)
    protocol = Protocol(train_first, train_per_label, cv, test is not None, repeats, groups)
    swept, contenders = sorted_out(methods)
    targets = sorted(set(map(float, ratios)), reverse=True)
    scope = Scope(swept, [*map(int, joins)])
    parts, labels = _with_test(as_images(images), labels, test, test_labels)
    if labels is None and (protocol or contenders):
        raise ValueError("This comparison is of accuracy, which needs labels. Give `--labels`.")

    rebuilt, named = draw_subsets(parts[0], None if protocol else labels, max_images, seed)
    outcomes = {subset: sweep(subset, targets, scope) for subset in dict.fromkeys((rebuilt, named))}
    if protocol:
        named = whole_experiment(parts, np.asarray(labels), protocol, seed)
        scope = scope._replace(ranks=EVERY_RANK, every_r=len(named.splits) == 1)
        outcomes[named] = sweep(named, targets, scope)
    storage = best_storage(rebuilt, outcomes[rebuilt], targets)
    table, by_dimension, by_r, by_k, features = recognition(
        named, outcomes[named], scope, contenders
    )
    return Comparison(
        storage_sample=rebuilt,
        recognition_sample=named,
        storage=storage,
        storage_curves=storage_curves(rebuilt, outcomes[rebuilt], targets),
        recognition=table,
        recognition_curves=by_dimension,
        r_curves=by_r,
        k_curves=by_k,
        recogniser=advice.recogniser(named, features, table[-1]) if table else None,
        features=features,
        recommendation=advice.for_recognition(named, table, features)
        + advice.for_storage(rebuilt, storage, targets if swept else []),
        notes=advice.notes(rebuilt, named, protocol, seed)
        + ([] if protocol else advice.for_unknowns(named)),
        files=tuple(file for part in parts for file in part.metadata.files),
    )


def _with_test(
    stack: Stack, labels: Any, test: Any, test_labels: Any
) -> tuple[list[Stack], NDArray[Any] | None]:
    """The stack and any test stack, and the labels of both."""
    labels = labels_of(stack, labels)
    if max(stack.shape[1:3]) > LONGEST_SIDE:
        raise ValueError(
            f"These images are {size_text(stack.shape[1:3])}, and a comparison takes sides of up "
            f"to {LONGEST_SIDE}. Make them smaller, as --resize does."
        )
    if test is None and test_labels is not None:
        raise ValueError("There are test labels, but no test stack.")
    if test is None or labels is None:
        return [stack], labels
    test = prepare(as_images(test), stack.metadata.preparation)
    if test.shape[1:] != stack.shape[1:]:
        sizes = (size_text(each.shape[1:]) for each in (test, stack))
        raise ValueError("The test images are {}, but the others are {}.".format(*sizes))
    check_depth(test, np.array([np.nanmean(image) for image in evenly_spaced(stack, 64)]))
    if (test_labels := labels_of(test, test_labels)) is None:
        raise ValueError("The test images have no labels. Give `--test-labels`.")
    return [stack, test], joined_labels(labels, test_labels)


def _check(ratios: list[float], joins: list[int], max_images: int | None, seed: int) -> None:
    if not (ratios and all(isinstance(each, Real) and 1 <= each < math.inf for each in ratios)):
        raise ValueError(f"Give one or more compression ratios, each at least 1; got {ratios}.")
    if not all(isinstance(r, Integral) and r >= 1 for r in joins):
        raise ValueError(f"Each r must be a whole number, at least 1; got {joins}.")
    if not (max_images is None or (isinstance(max_images, Integral) and max_images >= 2)):
        raise ValueError(f"The sample must have at least 2 images; got {max_images!r}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"The seed must be a whole number from 0 up; got {seed!r}.")


def _plain_row(row: Storage | Accuracy) -> dict[str, Any]:
    return row.as_row() | {"setting": row.setting and row.setting.recipe.parameters}


def _flat_row(table: str, row: Storage | Accuracy) -> dict[str, Any]:
    flat: dict[str, Any] = {"table": table, "method": row.method}
    if setting := row.setting:
        components = "x".join(map(str, setting.ranks))
        flat |= {"components": components, "direction": setting.direction, "r": setting.r}
    return flat | {name: value for name, value in row.as_row().items() if name != "setting"}
