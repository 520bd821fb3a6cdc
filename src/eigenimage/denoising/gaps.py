"""Stand-ins for missing pixels, so like the rest that they disturb none of their neighbours."""

from functools import partial

import numpy as np

from ..core.basis import Basis
from ..core.gaps import Gaps, inpainted
from ..core.missing import filled, smoothly_filled, with_guess
from ..core.pixels import Pixels
from ..core.recipe import Recipe
from ..core.sizes import images_in
from ..core.stack import Stack
from ..core.survey import evenly_spaced, summarise

SAMPLE_PIXELS = 2**23
MOST_IMAGES = 128
"""These two bound the sample that the stand-ins are learned from."""
MOST_COMPONENTS = 8
IMAGES_A_COMPONENT = 8
"""These two keep the components so few that they hold little of the noise."""


def without_gaps(stack: Stack) -> Stack:
    """Moving gaps get what a few principal components expect there, and fixed ones the mean."""
    summary = summarise(stack, by_pixel=True)
    unseen = np.broadcast_to(summary.counts == 0, stack.shape[1:])
    if summary.missing > len(stack) * unseen.sum():
        sample = evenly_spaced(stack, min(MOST_IMAGES, images_in(SAMPLE_PIXELS, stack.shape)))
        sample = sample[~np.isnan(sample).reshape(len(sample), -1).all(axis=1)]
        if rank := min(MOST_COMPONENTS, len(sample) // IMAGES_A_COMPONENT):
            basis = Recipe("eigenfaces", {"n_components": min(rank, sample[0].size)}).fit(sample)
            smoothness = _smoothness(sample - basis.reconstruct(sample))
            filler = partial(_expected, basis, smoothness, summary.is_whole)
            return filled(stack, filler, dtype=stack.dtype)
    return smoothly_filled(stack, summary.mean, summary.is_whole, unseen)


def _smoothness(residuals: Pixels) -> float:
    """How far a pixel's residual tells its neighbour's: not at all, if it is only noise."""
    left = residuals[:, :, :-1].astype(float)
    right = residuals[:, :, 1:]
    return float(np.clip(np.nansum(left * right) / (np.nansum(left * left) or 1), 0, 1))


def _expected(basis: Basis, smoothness: float, is_whole: bool, block: Pixels, gaps: Gaps) -> Pixels:
    guess = basis.reconstruct(np.ma.masked_array(block, gaps))
    guess += smoothness * inpainted(np.where(gaps, 0, block) - guess, gaps)
    return with_guess(block, gaps, guess, is_whole)
