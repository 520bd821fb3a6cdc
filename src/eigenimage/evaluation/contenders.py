"""Methods that are measured just as they are given, and the time that recognition takes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import recipe
from ..core.conversion import as_stack
from ..core.stack import Stack
from ..recognition.features import Features, check_transformer
from ..recognition.gallery import Gallery
from ..recognition.search import Index, Indices
from .settings import METHODS, Setting
from .slices import fit

RAW, SELF_TUNED = "raw pixels", "self-tuned"
QUICK, TIMED_RUNS = 0.02, 3
"""Work of fewer seconds is run so many times, and the fastest run counts."""

type Extractor = Callable[[Stack], NDArray[Any]]
type Learner = Callable[[Stack], Extractor]
"""From labelled images, to a function that gives the features of any."""


class Contender(NamedTuple):
    name: str
    learn: Learner
    is_ordered: bool = False
    """Whether its first features, on their own, are worth a curve."""


class Timed(NamedTuple):
    """Of one split."""

    nearest: Indices
    """For each test image, its place among the training images."""
    fit_seconds: float
    """To learn from the training images, and to enroll them."""
    recognition_seconds: float
    """To name all the test images."""
    features: NDArray[Any] | None = None
    """Of the training images, and then of the test images."""


def sorted_out(methods: Iterable[Any] | None) -> tuple[list[str], list[Contender]]:
    """The names of the methods to sweep, and the others."""
    if methods is None:
        return list(METHODS), []
    if isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    given = methods.items() if isinstance(methods, Mapping) else methods
    pairs = [each if isinstance(each, tuple) else (None, each) for each in given]
    if not pairs:
        raise ValueError("methods is empty. Leave it out to compare the usual ones.")
    if any(name not in (None, method) for name, method in pairs if isinstance(method, str)):
        raise ValueError(
            "A method that is given by its name keeps it. Only transformers take another."
        )
    names = {method.lower() for _, method in pairs if isinstance(method, str)}
    unswept = [recipe.Recipe(name, {}) for name in sorted(names - {*METHODS})]
    own = [(name, method) for name, method in pairs if not isinstance(method, str)]
    return [name for name in METHODS if name in names], [
        *(Contender(x.method, partial(_of_recipe, x), x.method == "fisherfaces") for x in unswept),
        *_own(own, taken={RAW, SELF_TUNED, *names}),
    ]


def _own(pairs: list[tuple[str | None, Any]], taken: set[str]) -> Iterable[Contender]:
    kinds = Counter(_kind(method) for _, method in pairs)
    for given, method in pairs:
        check_transformer(method)
        usual = _kind(method) if kinds[_kind(method)] == 1 else " ".join(repr(method).split())
        name = str(given or usual)
        name = f"{name} ({len(taken)})" if name in taken else name
        taken.add(name)
        yield Contender(name, partial(_of_transformer, method), getattr(method, "flattens", True))


def _kind(method: Any) -> str:
    steps = getattr(method, "steps", None)
    return " + ".join(_kind(step) for _, step in steps) if steps else type(method).__name__


def _of_transformer(method: Any, training: Stack) -> Extractor:
    from sklearn.base import clone

    return Features.fit(clone(method, safe=False), training, np.array(training.labels))


def _of_recipe(method: recipe.Recipe, training: Stack) -> Extractor:
    return method.fit(training, variances=False).project


def of_setting(setting: Setting, training: Stack) -> Extractor:
    return fit(setting, training[:]).project


def raw_pixels(training: Stack) -> Extractor:
    return np.asarray


def run_nearest(learn: Learner, training: Stack, test: NDArray[Any]) -> Timed:
    """One nearest neighbour, by the Euclidean distance between features."""

    def enroll() -> tuple[Extractor, Index]:
        extract = learn(training)
        return extract, Index(extract(training))

    def recognise() -> tuple[NDArray[Any], Indices]:
        return (probes := extract(as_stack(test))), index.search(probes).indices[:, 0]

    (extract, index), fit_seconds = timed(enroll, runs=1)
    (probes, nearest), seconds = timed(recognise)
    return Timed(nearest, fit_seconds, seconds, np.concat([index.gallery, probes]))


def run_self_tuned(training: Stack, test: NDArray[Any]) -> Timed:
    gallery, fit_seconds = timed(lambda: Gallery.fit(training), runs=1)
    answers, seconds = timed(lambda: list(gallery.identifying(test, threshold=math.inf)))
    return Timed(np.array([each.candidates[0].position for each in answers]), fit_seconds, seconds)


def timed(work: Callable[[], Any], runs: int = TIMED_RUNS) -> tuple[Any, float]:
    """The result, and the seconds that it took."""
    start = perf_counter()
    result, seconds = work(), perf_counter() - start
    if runs > 1 and seconds < QUICK:
        seconds = min(seconds, timed(work, runs - 1)[1])
    return result, seconds
