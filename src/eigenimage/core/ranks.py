"""What `n_components` may be, and how many components each kind of it keeps."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .arrays import Floats
from .basis import Basis
from .energy import coefficient_energies, share_of, with_share
from .sizes import size_text
from .spectrum import Axes, rank_of
from .stack import Stack

Components: TypeAlias = int | float | str | tuple[int, ...]
"""Explicit ranks, a share of the total variance, or "auto"."""


@dataclass(frozen=True)
class Above:
    """Keep the directions with more than this energy."""

    energy: float


Ranks: TypeAlias = tuple[int, int]
Rule: TypeAlias = int | float | Above


def parse(wanted: Any, sides: int) -> tuple[int, ...] | float | str:
    """Check `n_components`, and give a rank for each of `sides` if it is explicit."""
    if sides > 1 and isinstance(wanted, str) and wanted == "auto":
        return wanted
    if isinstance(wanted, Real) and not isinstance(wanted, Integral) and 0 < float(wanted) <= 1:
        return float(wanted)
    ranks = wanted if isinstance(wanted, tuple | list | np.ndarray) else [wanted] * sides
    if sides == 3 and _is_rank(wanted):
        return (int(wanted),)
    if len(ranks) == sides and all(_is_rank(rank) for rank in ranks):
        return tuple(map(int, ranks))
    forms = ("a whole number", "two whole numbers (p, q)", "whole numbers k or (p, q, k)")
    auto = ", or 'auto'" if sides > 1 else ""
    raise ValueError(
        f"n_components must be {forms[sides - 1]} from 1 up, or a share of the variance above 0.0 "
        f"and up to 1.0{auto}; got {wanted!r}."
    )


def _is_rank(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def check_limit(ranks: tuple[int, ...], limit: tuple[int, ...], source: str) -> None:
    if any(rank > most for rank, most in zip(ranks, limit, strict=True)):
        raise ValueError(
            f"{size_text(ranks)} components were asked for, but {source} "
            f"can give at most {size_text(limit)}."
        )


def count_for(rule: Rule, axes: Axes, energy: float) -> int | None:
    """How many of the axes the rule keeps, or None if it wants more than these."""
    if isinstance(rule, int):
        return rule
    if isinstance(rule, Above):
        enough = np.append(axes.energies[1:] <= rule.energy, False)
    else:
        enough = (np.cumsum(axes.energies) >= rule * energy) & (rule < 1)
    return min(int(enough.argmax()) + 1, axes.rank) if enough.any() else None


def keep(full: Basis, wanted: tuple[int, ...] | float | str, stack: Stack) -> Basis:
    """Cut a two-sided basis with at least the directions needed to what is wanted."""
    if isinstance(wanted, tuple):
        return with_share(full.truncated(*wanted), stack)
    has_all_images = stack.shape[0] == full.count
    if isinstance(wanted, str):
        if not has_all_images:
            raise ValueError("'auto' needs all images at once. Use fit, or give explicit ranks.")
        return keep_signal(full, stack)[0]
    p, q = (axes.rank for axes in full.sides)
    if wanted == 1:
        return replace(full.truncated(p, q), share=1.0)

    sure, candidates = enough_for(wanted, full.energy, *(axes.energies for axes in full.sides))
    if not has_all_images:
        return with_share(full.truncated(*sure), stack)
    kept = coefficient_energies(full.truncated(*candidates), stack).cumsum(0).cumsum(1)
    p, q = _fewest(kept, wanted * full.energy)
    return replace(full.truncated(p, q), share=share_of(kept[p - 1, q - 1], full.energy))


def enough_for(share: float, energy: float, *spectra: Floats) -> tuple[Ranks, Ranks]:
    """By each side's eigenvalues: the fewest ranks sure to keep a share, and the most needed."""
    left, right = (np.cumsum(values[: rank_of(values)]) for values in spectra)
    # What the two sides drop, added up, bounds the residual.
    needed = min(share * energy, left[-1] + right[-1] - energy)
    ps, qs = np.arange(1, len(left) + 1), np.searchsorted(right, needed + energy - left) + 1
    qs[-1] = min(qs[-1], len(right))
    ps, qs = ps[qs <= len(right)], qs[qs <= len(right)]
    best = np.lexsort((-left[ps - 1] - right[qs - 1], ps * qs))[0]
    p, q = int(ps[best]), int(qs[best])
    # Each side alone must keep the share, which limits how long the other can usefully be.
    least_p, least_q = (min(int(np.sum(x < share * energy)) + 1, len(x)) for x in (left, right))
    most = min(len(left), max(p, p * q // least_q)), min(len(right), max(q, p * q // least_p))
    return (p, q), most


def _fewest(kept: Floats, needed: float) -> tuple[int, int]:
    """The ranks of least p·q that keep what is needed; of equals, those that keep the most."""
    p, q = np.nonzero(kept >= min(needed, kept.max()))
    best = np.lexsort((-kept[p, q], (p + 1) * (q + 1)))[0]
    return int(p[best]) + 1, int(q[best]) + 1


def keep_signal(full: Basis, stack: Stack, least: int = 1) -> tuple[Basis, float]:
    """The ranks of least expected error under white noise, and that noise's variance.

    Keeping a coefficient lets in its noise, and dropping it loses its energy less that noise, so
    it pays where its energy is over twice the noise's (Stein's unbiased risk estimate). At least
    `least` coefficients are kept.
    """
    samples = max(1, full.count - 1) * math.prod(full.mean.shape[2:])
    h, w = map(_varying_lines, full.sides)
    h, w = min(h, w * samples), min(w, h * samples)
    energies = coefficient_energies(full.truncated(h, w), stack)
    # The trailing quarter holds only noise, but sorting picked its weakest directions: by the
    # Marchenko-Pastur law their mean falls short by these factors.
    shortfall = math.prod(
        max(0.3, 1 - 0.85 * math.sqrt(a / (b * samples))) for a, b in ((h, w), (w, h))
    )
    noise = float(energies[h // 2 :, w // 2 :].mean()) / shortfall
    ps, qs = np.ogrid[1 : h + 1, 1 : w + 1]
    freedom = ps * qs + (ps * (h - ps) + qs * (w - qs)) / samples  # of coefficients, and of L and R
    gain = energies.cumsum(0).cumsum(1) - 2 * noise * freedom
    gain[(ps > full.sides[0].rank) | (qs > full.sides[1].rank)] = -np.finfo(float).max
    gain[ps * qs < min(least, h * w)] = -np.inf
    p, q = _fewest(gain, math.inf)
    share = share_of(energies[:p, :q].sum(), full.energy)
    return replace(full.truncated(p, q), share=share), noise / samples


def _varying_lines(axes: Axes) -> int:
    """The rows or columns that are not a constant border, which holds no noise."""
    energies = axes.vectors**2 @ axes.energies
    return max(1, int(np.sum(energies > 1e-12 * energies.max())))


def noise_ceiling(variance: float, count: int, length: int) -> Above:
    """The energy above which a principal direction of `count` vectors repays its noise.

    This is Gavish and Donoho's optimal hard threshold for singular values, squared.
    """
    ratio = min(count, length) / max(count, length)
    factor = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    return Above(factor * max(count, length) * variance)
