"""The distance beyond which a probe is unknown, found by treating members as strangers."""

import math
from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

import numpy as np

from ..core.arrays import Floats
from .search import Indices, Neighbours

DEFAULT_RATE = 0.005
FEWEST_LABELS, FEWEST_IMAGES = 5, 20
FOLDS = 10
ENOUGH_LABELS = 2000
PROBES_A_FOLD = 200
TWINS = 8
"""Labels this many deviations nearer each other than is usual are one subject, enrolled twice."""

Trial: TypeAlias = Callable[[Indices, Indices], Neighbours]
"""Given rows of members and of strangers, search a gallery of those members for the strangers."""


def check_rate(rate: float) -> None:
    if not (isinstance(rate, Real) and 0 < rate <= 0.5):
        raise ValueError(
            f"The false-accept rate must be above 0 and at most 0.5 (0.01 is 1 %), not {rate!r}."
        )


def calibrate(trial: Trial, codes: Indices, rate: float, copies: float) -> float | None:
    """The distance that about `rate` of strangers' images come within; None if it cannot be told.

    It is the most cautious of three estimates, each of which is too bold somewhere. Images that
    are within `copies` of each other are the same image.
    """
    if codes.max() + 1 < FEWEST_LABELS or len(codes) < FEWEST_IMAGES:
        return None
    own, taken_for, distances = _as_strangers(trial, codes)
    pairs = np.minimum(own, taken_for) * len(codes) + np.maximum(own, taken_for)
    real = ~np.isin(pairs, pairs[distances <= _twin_distance(distances, copies)])
    labels = len(np.unique(own[real]))
    if labels < FEWEST_LABELS or real.sum() < FEWEST_IMAGES / 2:
        return None
    logs = np.sort(np.log(distances[real]))
    return math.exp(min(_observed(logs, rate), _tail(logs, rate), _predicted(logs, labels, rate)))


def _as_strangers(trial: Trial, codes: Indices) -> tuple[Indices, Indices, Floats]:
    """Leave out each fold of labels in turn: its images' labels, the nearest, and the distances."""
    rng = np.random.default_rng(0)
    labels = codes.max() + 1
    folds = min(FOLDS, labels)
    most = np.clip(labels // folds, PROBES_A_FOLD, ENOUGH_LABELS)
    results = []
    for fold in range(min(folds, math.ceil(folds * ENOUGH_LABELS / labels))):
        left_out = codes % folds == fold
        members = np.flatnonzero(~left_out)
        strangers = rng.permutation(np.flatnonzero(left_out))[:most]
        rows, distances = trial(members, strangers)
        results.append((codes[strangers], codes[members[rows[:, 0]]], distances[:, 0]))
    own, taken_for, distances = map(np.concatenate, zip(*results, strict=True))
    return own, taken_for, distances


def _twin_distance(distances: Floats, copies: float) -> float:
    """One subject under two labels would else pull the threshold down for everybody."""
    logs = np.log(distances[distances > copies])
    if not logs.size:
        return copies
    deviation = 1.48 * np.median(np.abs(logs - np.median(logs)))  # which outliers do not inflate
    return max(copies, math.exp(np.median(logs) - TWINS * (deviation or math.inf)))


def _observed(logs: Floats, rate: float) -> float:
    """A new distance falls below the j-th smallest of n with probability j / (n + 1)."""
    return float(logs[max(1, int(rate * (len(logs) + 1))) - 1])


def _tail(logs: Floats, rate: float) -> float:
    """An exponential tail fitted to the nearest quarter, which reaches rates below 1 / n."""
    count = len(logs) // 4
    share = (count + 1) / (len(logs) + 1)
    return float(logs[count] - (logs[count] - logs[:count]).mean() * math.log(share / rate))


def _predicted(logs: Floats, labels: int, rate: float) -> float:
    """Student's prediction bound, which is cautious where labels are few.

    One label's images are alike, and labels are nearest to each other in pairs, so the evidence
    is worth about half as many samples as there are labels.
    """
    from scipy.special import stdtrit

    samples = labels / 2
    spread = logs.std(ddof=1) * math.sqrt(1 + 1 / samples)
    return float(logs.mean() + stdtrit(samples, rate) * spread)
