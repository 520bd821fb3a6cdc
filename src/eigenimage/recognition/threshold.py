"""The distance beyond which a probe is unknown, found by treating members as strangers."""

import math
from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np

from eigenimage.core.arrays import Floats
from eigenimage.recognition.search import Indices

FEWEST_LABELS, FEWEST_IMAGES = 5, 20
FOLDS = 10
ENOUGH_LABELS = 2000
PROBES_A_FOLD = 200

Trial: TypeAlias = Callable[[Indices, Indices], Floats]
"""Given rows of members and of strangers: each stranger's distance to a gallery of the members."""


def check_rate(rate: float) -> None:
    if not (isinstance(rate, Real) and 0 < rate <= 0.5):
        raise ValueError(
            f"The false-accept rate must be above 0 and at most 0.5 (0.01 is 1 %), not {rate!r}."
        )


def calibrate(trial: Trial, codes: Indices, rate: float, copies: float) -> float | None:
    """The distance that about `rate` of strangers' images come within; None if it cannot be told.

    Distances up to `copies` are of one image under two labels, and say nothing about strangers.
    """
    if codes.max() + 1 < FEWEST_LABELS:
        return None
    rows, distances = _as_strangers(trial, codes)
    real = distances > copies
    labels = len(np.unique(codes[rows[real]]))
    if labels < FEWEST_LABELS or real.sum() < FEWEST_IMAGES:
        return None
    return min(_observed(distances[real], rate), _predicted(distances[real], labels, rate))


def _as_strangers(trial: Trial, codes: Indices) -> tuple[Indices, Floats]:
    """Leave out each fold of labels in turn: the rows that were tried, and their distances."""
    rng = np.random.default_rng(0)
    labels = codes.max() + 1
    folds = min(FOLDS, labels)
    tried, distances = [], []
    for fold in range(min(folds, math.ceil(folds * ENOUGH_LABELS / labels))):
        left_out = codes % folds == fold
        most = np.clip(labels // folds, PROBES_A_FOLD, ENOUGH_LABELS)
        tried.append(rng.permutation(np.flatnonzero(left_out))[:most])
        distances.append(trial(np.flatnonzero(~left_out), tried[-1]))
    return np.concatenate(tried), np.concatenate(distances)


def _observed(distances: Floats, rate: float) -> float:
    """A new distance falls below the j-th smallest of n with probability j / (n + 1)."""
    return float(np.sort(distances)[max(1, int(rate * (len(distances) + 1))) - 1])


def _predicted(distances: Floats, labels: int, rate: float) -> float:
    """Student's prediction bound on the log distances, which is cautious where labels are few.

    One label's images are alike, and labels are nearest to each other in pairs, so the evidence
    is worth about half as many samples as there are labels.
    """
    from scipy.special import stdtrit

    logs, samples = np.log(distances), labels / 2
    spread = logs.std(ddof=1) * math.sqrt(1 + 1 / samples)
    return math.exp(logs.mean() + stdtrit(samples, rate) * spread)
