"""What `n_components` may be, and how many components each kind of it keeps."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Floats
from .basis import Basis
from .sizes import is_small, size_text
from .spectrum import Eigenpairs, rank_of
from .stack import Stack
from .variance import explained_ratio, squared_coefficients, with_ratio, with_squares

type Components = int | float | str | tuple[int, ...] | None
"""Explicit ranks, a share of the total variance, "auto", or None for all."""
NEAR_SURE = 1.1
"""A large stack's fewest ranks are sought up to this many times those that are sure to be enough.
That halves the pass, and found the same ranks on faces, digits, cells and videos."""


@dataclass(frozen=True)
class Above:
    """Keep the directions whose eigenvalue is larger than this."""

    eigenvalue: float


type Ranks = tuple[int, ...]
type Rule = int | float | Above | None
"""How many directions one decomposition keeps."""


def parse(wanted: Any, sides: int, *, auto: bool = False) -> Ranks | float | str | None:
    """Check `n_components`, and give a rank for each of `sides` if it is explicit."""
    if wanted is None or (auto and isinstance(wanted, str) and wanted == "auto"):
        return wanted
    if isinstance(wanted, Real) and not isinstance(wanted, Integral) and 0 < float(wanted) <= 1:
        return float(wanted)
    ranks = wanted if isinstance(wanted, tuple | list | np.ndarray) else [wanted] * sides
    if len(ranks) == sides and all(_is_rank(rank) for rank in ranks):
        return tuple(map(int, ranks))
    form = "a whole number" if sides == 1 else f"one or {sides} whole numbers"
    raise ValueError(
        f"n_components must be {form} from 1 up, a share of the variance above 0.0 and up to 1.0, "
        + "'auto', " * auto
        + f"or None for all; got {wanted!r}."
    )


def rule_of(wanted: Any) -> int | float | None:
    """`n_components` for a method with one decomposition."""
    parsed = parse(wanted, 1)
    return parsed[0] if isinstance(parsed, tuple) else None if parsed is None else float(parsed)


def _is_rank(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def check_limit(ranks: tuple[int, ...], limit: tuple[int, ...], source: str) -> None:
    if any(rank > most for rank, most in zip(ranks, limit, strict=True)):
        raise ValueError(
            f"{size_text(ranks)} components were asked for, but {source} "
            f"can give at most {size_text(limit)}."
        )


def count_for(rule: Rule, pairs: Eigenpairs, total: float) -> int | None:
    """How many of the directions the rule keeps, or None if it wants more than these."""
    if rule is None or isinstance(rule, int):
        return rule or len(pairs.values)
    if isinstance(rule, Above):
        enough = np.append(pairs.values[1:] <= rule.eigenvalue, False)
    else:
        enough = (np.cumsum(pairs.values) >= rule * total) & (rule < 1)
    return min(int(enough.argmax()) + 1, pairs.rank) if enough.any() else None


def kept_by(rule: Rule, pairs: Eigenpairs, total: float | None = None) -> Eigenpairs:
    """What the rule keeps of a whole decomposition, whose eigenvalues add up to `total`."""
    total = pairs.values.sum() if total is None else total
    return pairs.first(count_for(rule, pairs, total) or pairs.rank)


def keep(full: Basis, wanted: Ranks | float | str, stack: Stack) -> Basis:
    """Cut a basis that has at least the directions needed on every side to what is wanted."""
    if isinstance(wanted, tuple):
        return with_ratio(full.truncated(*wanted), stack)
    if isinstance(wanted, str):
        return keep_signal(full, stack)[0]
    most = tuple(side.rank for side in full.sides)
    if wanted == 1:
        return replace(full.truncated(*most), explained_ratio=1.0)
    if not full.is_multilinear:
        sure, most = enough_for(wanted, full.energy, [side.values for side in full.sides], stack)
        if len(stack) < full.count:
            return with_ratio(full.truncated(*sure), stack)
    squares = squared_coefficients(full.truncated(*most), stack)
    return _cut(full, _fewest(_kept_by_ranks(squares, len(most)), wanted * full.energy), squares)


def _kept_by_ranks(squares: Floats, sides: int) -> Floats:
    """The energy that each choice of ranks keeps, in all channels."""
    in_all_channels = squares.reshape(*squares.shape[:sides], -1).sum(axis=-1)
    return np.asarray(reduce(np.cumsum, range(sides), in_all_channels))


def _cut(full: Basis, ranks: Ranks, squares: Floats) -> Basis:
    squares = squares[*map(slice, ranks)]
    basis = with_squares(full.truncated(*ranks), squares)
    return replace(basis, explained_ratio=explained_ratio(squares.sum(), full.energy))


def enough_for(
    ratio: float, energy: float, spectra: list[Floats], stack: Stack
) -> tuple[Ranks, Ranks]:
    """By each side's eigenvalues: the fewest ranks sure to keep a share, and the most needed."""
    left, right = (np.cumsum(values[: rank_of(values)]) for values in spectra)
    # What the two sides drop, added up, bounds the residual.
    needed = min(ratio * energy, left[-1] + right[-1] - energy)
    ps = np.arange(1, len(left) + 1)
    qs = np.searchsorted(right, needed + energy - left) + 1
    qs[-1] = min(qs[-1], len(right))
    ps, qs = ps[qs <= len(right)], qs[qs <= len(right)]
    best = np.lexsort((-left[ps - 1] - right[qs - 1], ps * qs))[0]
    p, q = int(ps[best]), int(qs[best])
    # Each side alone must keep the share, which limits how long the other can usefully be.
    least_p, least_q = (min(int(np.sum(x < ratio * energy)) + 1, len(x)) for x in (left, right))
    most = min(len(left), max(p, p * q // least_q)), min(len(right), max(q, p * q // least_p))
    if not is_small(stack.shape):
        most = min(most[0], math.ceil(NEAR_SURE * p)), min(most[1], math.ceil(NEAR_SURE * q))
    return (p, q), most


def _fewest(kept: Floats, needed: float) -> Ranks:
    """The ranks of least product that keep what is needed; of equals, those that keep the most."""
    ranks = np.argwhere(kept >= min(needed, kept.max())) + 1
    best = np.lexsort((-kept[*(ranks - 1).T], ranks.prod(axis=1)))[0]
    return tuple(ranks[best].tolist())


def keep_signal(full: Basis, stack: Stack, least: int = 1) -> tuple[Basis, float]:
    """The ranks of least expected error under white noise, and that noise's variance.

    Keeping a coefficient lets in its noise, and dropping it loses its energy less that noise, so
    it pays where its energy is over twice the noise's (Stein's unbiased risk estimate). At least
    `least` coefficients are kept.
    """
    samples = max(1, full.count - 1) * math.prod(full.mean.shape[2:])
    h, w = map(_varying_lines, full.sides)
    h, w = min(h, w * samples), min(w, h * samples)
    squares = squared_coefficients(full.truncated(h, w), stack)
    # The trailing quarter holds only noise, but sorting picked its weakest directions: by the
    # Marchenko-Pastur law their mean falls short by these factors.
    shortfall = math.prod(
        max(0.3, 1 - 0.85 * math.sqrt(a / (b * samples))) for a, b in ((h, w), (w, h))
    )
    noise = float(squares[h // 2 :, w // 2 :].mean()) * math.prod(full.channels) / shortfall
    ps, qs = np.ogrid[1 : h + 1, 1 : w + 1]
    freedom = ps * qs + (ps * (h - ps) + qs * (w - qs)) / samples  # of coefficients, and of L and R
    gain = _kept_by_ranks(squares, 2) - 2 * noise * freedom
    gain[(ps > full.sides[0].rank) | (qs > full.sides[1].rank)] = -np.finfo(float).max
    gain[ps * qs < min(least, h * w)] = -np.inf
    return _cut(full, _fewest(gain, math.inf), squares), noise / samples


def _varying_lines(side: Eigenpairs) -> int:
    """The rows or columns that are not a constant border, which holds no noise."""
    diagonal = side.vectors**2 @ side.values
    return max(1, int(np.sum(diagonal > 1e-12 * diagonal.max())))


def noise_ceiling(variance: float, count: int, length: int) -> Above:
    """The energy above which a principal direction of `count` vectors repays its noise.

    This is Gavish and Donoho's optimal hard threshold for singular values, squared.
    """
    ratio = min(count, length) / max(count, length)
    factor = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    return Above(factor * max(count, length) * variance)
