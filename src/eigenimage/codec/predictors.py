"""Learn how to predict a volume's pixels, from a sample of them."""

import numpy as np

from .loops.pixels import MARGIN, NEAR, TAPS, Predictor, neighbours
from .loops.symbols import UNIT_BITS
from .transform import Numbers

WEIGHTS = NEAR + len(TAPS) + 1
ONE = 2**UNIT_BITS
SAMPLES = 3000
"""Weights from so many pixels cost 0.01 bits a pixel more than the best."""
FEWEST_SAMPLES = 128
"""To fit weights to."""
FEWEST_PIXELS = 2000
"""Fewer would not repay weights of their own."""
TOO_FEW_PIXELS = 1024
"""On so few, the plain median of three neighbours is within some bytes of any fit."""
BITS_A_WEIGHT = 16
"""About what storing one takes."""
BITS_FOR_SPEED, MANY_PIXELS = 0.03, 2**18
"""So many bits a pixel are given up for speed, in a volume of so many."""
LEFT, MEDIAN, UP, CORNER, RIGHT = 0, 2, 3, 4, 5
THEN, THEN_LEFT, THEN_UP = 9, 10, 11
"""Places among the weights."""
COMMON = 0.01
"""A rarer kind of pixel is not worth its test."""


def inside(volume: Numbers) -> Numbers:
    return volume[MARGIN:, MARGIN:-MARGIN, MARGIN:-MARGIN]


def fit_predictor(volume: Numbers, mean: Numbers, channel: Numbers) -> Predictor:
    frames, rows, columns = inside(volume).shape
    weights = np.zeros((3, WEIGHTS), np.int64)
    weights[:, MEDIAN] = ONE
    if frames * rows * columns < TOO_FEW_PIXELS:
        return Predictor(weights, False, False, False)
    boxes = [((1, frames), (1, rows)), ((0, 1), (1, rows)), ((0, frames), (0, 1))]
    counts = np.array([(t[1] - t[0]) * (y[1] - y[0]) * columns for t, y in boxes])
    most = np.clip(counts.sum() // 32, 4 * FEWEST_SAMPLES, SAMPLES) * np.sqrt(counts / counts.sum())
    sizes = np.minimum(counts, most.astype(int)) * (
        (counts >= FEWEST_PIXELS) | (counts == counts.max())
    )
    low, high = np.repeat([(*box, (0, columns)) for box in boxes], sizes, axis=0).T
    t, y, x = MARGIN + (low + np.random.default_rng(0).random(low.shape) * (high - low)).astype(int)
    near = neighbours(volume, mean, channel, t, y, x)
    pixels = volume[t, y, x]
    is_flat = (near[[LEFT, UP, CORNER]] == near[RIGHT]).all(axis=0)
    is_still = (near[[LEFT, UP]] == near[[THEN_LEFT, THEN_UP]]).all(axis=0) & ~is_flat
    has_flat = _mostly(pixels == near[LEFT], is_flat)
    has_still = _mostly(pixels == near[THEN], is_still)
    needed = ~(has_flat & is_flat & (pixels > 0) | has_still & is_still)
    is_large = counts[0] >= MANY_PIXELS and frames >= 8
    for part, own in enumerate(np.split(np.arange(len(pixels)), sizes.cumsum()[:-1])):
        if len(used := own[needed[own]]) >= min(FEWEST_SAMPLES, counts.sum() // 2) > WEIGHTS:
            may_drop_left = not (part or has_flat or has_still) and is_large
            worth = counts[part] * len(used) / len(own)
            weights[part] = _least_error(near[:, used], pixels[used], worth, may_drop_left)
    return Predictor(weights, has_flat, has_still, bool(np.mean(pixels == 0) > 5 * COMMON))


def _mostly(is_right: Numbers, is_tried: Numbers) -> bool:
    return bool(is_tried.mean() > COMMON and is_right[is_tried].mean() > 0.6)


def _least_error(near: Numbers, pixels: Numbers, count: float, may_drop_left: bool) -> Numbers:
    """Weights for about the least absolute error, by reweighted least squares."""
    terms = np.vstack([near, np.ones(len(pixels)), pixels])
    centre = terms.mean(axis=1) * (np.arange(len(terms)) != WEIGHTS - 1)
    terms -= centre[:, None]
    # Pixels are first weighted by their neighbours' roughness, and then by their errors.
    errors = np.abs(near[[LEFT, CORNER, RIGHT]] - near[UP]).mean(axis=0)
    for _ in range(2):
        row_weights = 1 / (errors + 0.5 * errors.mean() + 0.3)
        gram = (terms * (row_weights := row_weights / row_weights.mean())) @ terms.T
        inverse = np.linalg.inv(
            ridge := gram[:-1, :-1] + np.diag(1e-7 * gram.diagonal()[:-1] + 0.01)
        )
        weights = inverse @ gram[:-1, -1]
        errors = np.abs(terms[-1] - weights @ terms[:-1])
    # A weight stays if it saves more bits than it takes, and is not there by chance.
    spread = row_weights @ errors**2 + 1e-9
    gains = weights**2 / inverse.diagonal() / spread
    is_kept = (gains * count / np.log(4) > BITS_A_WEIGHT) & (gains * len(pixels) > 2)
    # Without the pixels to the left, a row is decoded twice as fast.
    saved = weights[:NEAR] @ np.linalg.solve(inverse[:NEAR, :NEAR], weights[:NEAR]) / spread
    if may_drop_left and saved / np.log(4) < BITS_FOR_SPEED:
        is_kept[:NEAR], gains[:NEAR] = False, 0
    kept = np.union1d(np.flatnonzero(is_kept), [WEIGHTS - 1, gains.argmax()])
    whole = np.zeros(WEIGHTS)
    whole[kept] = np.linalg.solve(ridge[np.ix_(kept, kept)], gram[kept, -1]) * ONE
    # Rounding their running sum keeps their total, on which bright pixels depend.
    whole[:-1] = np.diff(np.rint(whole[:-1].clip(-7 * ONE, 7 * ONE).cumsum()), prepend=0)
    whole[-1] += ONE * centre[-1] - whole[:-1] @ centre[:-2]
    return np.asarray(np.rint(whole.clip(-(2**46), 2**46)))
