"""When a probe is named: its score must be unlike a stranger's, and its reach like a member's.

The score is the logarithm of its nearest distance over those to the next labels. Strangers' scores
say little while labels are few, so the limit on the reach is tight then, and fades as they grow.
The constants were chosen on faces, objects and digits: `python -m benchmarks.recognition`.
"""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .folds import Answers, next_labels
from .search import Indices

DEFAULT_RATE = 0.01
FEWEST_MEMBERS, FEWEST_STRANGERS, FEWEST_LABELS = 3, 20, 5
"""Held-out images of members; or, with none, of strangers, and their labels."""
COSINE_POWER = 1.2
"""The next labels' weight. Above 1, a probe must be nearer where labels crowd."""
RATE_FACTOR, FEW_ALONE = 1.4, 70
"""Times the rate, as members' limits turn some strangers away. With no members, it is halved at so
many labels."""
MOST_MEMBERS = 0.85
"""No score need be higher than that of this share of the members."""
ALIKE, FEWEST_ALIKE, LABELS_A_PAIR = 0.6, 3, 5
"""Labels look alike if such a share and number of their images would be named as each other."""
USUAL_VARIATION, STEEPNESS, WIDENINGS = 0.38, 1.3, (0.8, 2.3)
"""Where members' edges vary by less than this share of their energy, strangers lie further off,
and the reach may be that power of as many times the median member's, within these limits."""
OWN_MARGIN, OWN_ERROR = 0.6, 5
"""A label's limit is its median log reach, plus the first, plus the second over its images."""
FADING, CROWDING = 0.012, 0.1
"""The logarithm of the limit grows by this times (labels − 1)², and loses that from two labels."""
NARROW, FAR_APART = 0.35, 3
"""Members whose log reach varies by less differ only by noise; as do those whom the median stranger
is further from by so much."""


class Calibration(NamedTuple):
    """Limits are logarithms, and infinite where there is none."""

    power: float
    score: float
    reach: list[float]
    """For each label."""
    farthest: float
    """The limit on the nearest distance: that of the median stranger, or of the farthest member."""
    look_alikes: list[tuple[int, int]]
    look_alike_score: float
    """The stricter limit for the labels in those pairs."""
    threshold: float
    """The distance at which a typical member's image is no longer named."""
    members_named: float | None

    def accepts(self, codes: Indices, distances: Floats, reach: Floats) -> NDArray[np.bool_]:
        limits = np.where(np.isin(codes, self.look_alikes), self.look_alike_score, self.score)
        is_near = (_log(reach) <= np.take(self.reach, codes)) & (
            _log(distances[:, 0]) <= self.farthest
        )
        return np.asarray(is_near & (_scores(distances, self.power) <= limits))


def check_rate(rate: float) -> None:
    if not (isinstance(rate, Real) and 0 < rate <= 0.5):
        raise ValueError(
            f"The false-accept rate must be above 0 and at most 0.5 (0.01 is 1 %), not {rate!r}."
        )


def calibrate(
    members: Answers,
    strangers: Answers,
    labels: int,
    rate: float,
    copies: float,
    is_cosine: bool,
    variation: float,
) -> Calibration | None:
    """None if there is too little to go by. Images within `copies` are the same image."""
    members, strangers = (
        each.where(each.distances[:, 0] > copies) for each in (members, strangers)
    )
    has_members = len(members.own) >= FEWEST_MEMBERS
    if not has_members and (labels < FEWEST_LABELS or len(strangers.own) < FEWEST_STRANGERS):
        return None
    power = COSINE_POWER if is_cosine else 1
    score = strict = reach = farthest = math.inf
    pairs: list[tuple[int, int]] = []
    if next_labels(labels) and len(strangers.own) >= FEWEST_MEMBERS:
        allowed = min(0.5, rate * (RATE_FACTOR if has_members else labels / (labels + FEW_ALONE)))
        score, strict, pairs = _by_strangers(strangers, power, labels, allowed)
        farthest = float(np.median(_log(strangers.distances[:, 0])))
    typical = members if has_members else strangers
    if has_members:
        own = np.where(members.own == members.taken_for, _scores(members.distances, power), np.inf)
        score = min(score, (score + _beyond(own)) / 2) if score < math.inf else score
        reach = (
            _by_members(members, strangers, labels, variation) + math.log(rate / DEFAULT_RATE) / 8
        )
        farthest = max(farthest, float(_log(members.distances[:, 0]).max()))
    nearest = _log(typical.distances[:, 0])
    room = min(
        score - np.median(_scores(typical.distances, power)), reach - np.median(_log(typical.reach))
    )
    threshold = math.exp(min(np.median(nearest) + room, farthest))
    by_label = np.minimum(reach, _by_own_members(members, labels, rate)).tolist()
    calibration = Calibration(
        power, score, by_label, farthest, pairs, min(strict, score), threshold, None
    )
    is_named = calibration.accepts(*members[1:]) & (members.own == members.taken_for)
    return (
        calibration._replace(members_named=float(is_named.mean())) if has_members else calibration
    )


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))


def _scores(distances: Floats, power: float) -> Floats:
    logs = _log(distances)
    return np.asarray(logs[:, 0] - power * logs[:, 1:].sum(axis=1) / max(1, logs.shape[1] - 1))


def _beyond(scores: Floats) -> float:
    """A score that all but a few members stay under, also those that have not been seen."""
    middle, high = np.quantile(scores, [0.5, MOST_MEMBERS], method="higher")
    return float(high + (high - middle) / 2) if high < math.inf else math.inf


def _tail(scores: Floats, rate: float) -> float:
    """An exponential tail fitted to the lower half, which reaches rates below 1 / n."""
    scores, count = np.sort(scores), len(scores) // 2
    share = (count + 1) / (len(scores) + 1)
    return float(scores[count] - (scores[count] - scores[:count].mean()) * math.log(share / rate))


def _by_strangers(
    strangers: Answers, power: float, labels: int, rate: float
) -> tuple[float, float, list[tuple[int, int]]]:
    """The limit on the score without the look-alike pairs, and with them; and those pairs."""
    scores = _scores(strangers.distances, power)
    own, taken_for, *_ = strangers
    keys = np.minimum(own, taken_for) * labels + np.maximum(own, taken_for)
    is_usual, pairs = np.ones(len(scores), bool), []
    for _ in range(1 + min(labels // LABELS_A_PAIR, LABELS_A_PAIR)):
        key = keys[np.where(is_usual, scores, np.inf).argmin()]
        pair, rest = divmod(int(key), labels), is_usual & (keys != key)
        if rest.sum() < max(FEWEST_ALIKE, len(scores) / 2):
            break
        named = np.sum(scores[keys == key] < _tail(scores[rest], rate))
        if named < max(FEWEST_ALIKE, ALIKE * np.isin(own, pair).sum()):
            break
        is_usual = rest
        pairs.append(pair)
    return _tail(scores[is_usual], rate), _tail(scores, rate), pairs


def _by_own_members(members: Answers, labels: int, rate: float) -> Floats:
    """Each label's own limit on the reach, which is tight if its images vary little."""
    logs = _log(members.reach)
    counts = np.bincount(members.own, minlength=labels)
    ordered = np.append(logs[np.lexsort((logs, members.own))], 0)
    starts = counts.cumsum() - counts
    limits = ordered[starts + counts // 2] + OWN_MARGIN + OWN_ERROR / counts.clip(1)
    return np.where(counts >= FEWEST_MEMBERS, limits + math.log(rate / DEFAULT_RATE) / 4, np.inf)


def _by_members(members: Answers, strangers: Answers, labels: int, variation: float) -> float:
    """The limit on the reach."""
    logs = _log(
        members.reach[members.own == members.taken_for]
        if np.any(members.own == members.taken_for)
        else members.reach
    )
    middle, spread = float(np.median(logs)), float(logs.std())
    widening = math.log(np.clip((USUAL_VARIATION / max(variation, 1e-9)) ** STEEPNESS, *WIDENINGS))
    limit = middle + widening + FADING * (labels - 1) ** 2 - CROWDING * (labels > 1)
    everyone = middle + 4 * spread * math.sqrt(1 + 4 / len(logs))
    if len(logs) >= FEWEST_STRANGERS:
        limit = max(limit, middle + (everyone - middle) * min(1, 2 * (1 - spread / NARROW)))
    if len(strangers.own):
        limit = max(limit, min(everyone, float(np.median(_log(strangers.reach))) - FAR_APART))
    return limit
