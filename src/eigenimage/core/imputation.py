"""Any method, fitted to images with missing pixels: fill the gaps and fit again, in turn."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .basis import Basis
from .blocks import loaded_if_small
from .gaps import inpainted_about
from .missing import filled
from .stack import Stack
from .survey import summarise
from .variance import measured_ratio

MOST_ROUNDS = 12
"""A limit on the time, as each round is a whole fit."""
ROUNDS_A_RANK = 2
"""While the rank is still growing."""
TOLERANCE = 0.002
"""Stop when a round changes the residual on the valid pixels by less than this share of it."""


def fit_with_gaps(fit: Callable[[Stack], Basis], stack: Stack, earlier: Basis | None) -> Basis:
    """From inpainted gaps, or from what an `earlier` basis expects.

    PCA gives no weight to a pixel that is always missing, so it is then PCA of the other pixels.
    """
    stack = loaded_if_small(stack)
    summary = summarise(stack, by_pixel=True)
    unseen = np.broadcast_to(summary.counts == 0, stack.shape[1:])
    mean = summary.mean
    if earlier:
        unseen = unseen & (False if earlier.unseen is None else earlier.unseen)
        start = replace(earlier, unseen=unseen).completed(stack)
    else:
        start = filled(stack, partial(inpainted_about, mean, unseen))
        if summary.missing > len(stack) * unseen.sum():
            start = _warmed_up(fit, stack, start)
    share = -np.inf
    for _ in range(MOST_ROUNDS):
        basis = replace(fit(start), unseen=unseen.copy() if unseen.any() else None, variances=None)
        before = share
        share = measured_ratio(basis, basis.checked(stack))
        if not earlier:  # what the gaps were filled with is no part of the share
            basis = replace(basis, explained_ratio=share, share_is_exact=True)
        if abs(share - before) <= TOLERANCE * (1 - share) + 1e-7:
            break
        start = basis.completed(stack)
    return basis


def _warmed_up(fit: Callable[[Stack], Basis], stack: Stack, start: Stack) -> Stack:
    """The gaps filled by ever more of the leading directions.

    Given them all at once, spare directions would learn the first guess's errors and keep them.
    """
    rank = 1
    while True:
        for _ in range(ROUNDS_A_RANK):
            basis = fit(start)
            if basis.is_discriminant or rank >= max(len(side.values) for side in basis.sides):
                return start
            start = basis.truncated(rank).completed(stack)
        rank = math.ceil(1.5 * rank)
