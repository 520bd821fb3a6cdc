"""A model of good images, and how far from it each image lies."""

import math
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, to_host
from ..core.blocks import map_blocks, on_host
from ..core.conversion import as_stack
from ..core.fold import to_planes
from ..core.gaps import inpainted
from ..core.methods import eigenfaces
from ..core.missing import smoothly_filled
from ..core.sizes import images_in, pieces, size_text
from ..core.stack import Stack
from ..core.survey import spaced_places
from ..core.threads import map_threads
from .features import KINDS, Floats, peaks, summed_squares

DEFAULT_RATE = 0.01
FEWEST_IMAGES, MOST_IMAGES, SAMPLE_PIXELS = 10, 1000, 2**23
"""Fitting needs two images a fold, and holds a sample of at most these images and pixels."""
FOLDS = 5
"""Each is scored by a model of the other four fifths, which is nearly as good as one of all."""
MOST_COMPONENTS, IMAGES_A_COMPONENT = 32, 4
"""Enough for a pixel of jitter and changes of light. More would begin to learn the defects."""
SURELY_ODD = 1e-5
"""Training images that chance makes so rarely are left out, and the model is fitted again."""
PIECE = 2**17
"""Pixels that stay in the cache."""
ABOVE_NOISE = 1.5
"""Times the last component's spread. Weaker ones are as large only in the images fitted."""
COMPONENT_DEVIATION = 0.6
"""That of |z| for a normal z. Components that only fit noise seem steadier than they are."""
PRIOR_IMAGES = 20
"""A place may light up in a new image though so many left it quiet. At 10 to 30, false alarms on
parts, faces, digits, particles and dim counts stay near or under the rate."""
USUAL_SIGMAS = 4
"""In the picture, what a component has beyond this counts as part of the defect."""


class Subspace(NamedTuple):
    mean: Floats
    unit: float
    axes: Floats
    """(components, pixels)"""
    sigmas: Floats
    """Of the leading components."""

    @classmethod
    def of(cls, images: Floats, rank: int, unit: float) -> Subspace:
        mean = images.mean(axis=0, dtype=float)
        rows = np.empty((len(images), 1, mean.size), np.float32)
        for row, image in zip(rows, images, strict=True):  # so that no float64 copy is held
            row[0] = (image - mean).ravel() / unit
        axes = np.asarray(eigenfaces(as_stack(rows), rank).right, np.float32).T
        is_plain = images.itemsize <= 2 or (images.dtype == np.float32 and 1e-10 < unit < 1e10)
        mean = mean.astype(np.float32) if is_plain else mean
        sigmas = (rows[:, 0] @ axes.T).std(axis=0) + 1e-6
        return cls(mean, unit, axes, sigmas[: max(1, np.sum(sigmas > ABOVE_NOISE * sigmas[-1]))])

    def split(self, images: Floats, explained: float = math.inf) -> tuple[Floats, Floats]:
        """The residuals as planes, and each image's most unusual component.

        What a leading component has beyond `explained` standard deviations stays in the residual.
        """
        rows = (images - self.mean).reshape(len(images), -1)
        rows *= 1 / self.unit
        amounts = rows @ self.axes.T
        leading = amounts[:, : len(self.sigmas)]
        most = explained * self.sigmas
        unusual = np.abs(leading / self.sigmas).max(axis=1)
        leading.clip(-most, most, out=leading)
        rows -= amounts @ self.axes
        residuals = np.ascontiguousarray(to_planes(rows.reshape(images.shape)))
        return residuals, unusual


class Scale(NamedTuple):
    """The median of each measure on good images, and a standard deviation that odd ones spare."""

    medians: Floats
    deviations: Floats

    @classmethod
    def of(cls, measures: Floats) -> Scale:
        low, medians, high = np.quantile(measures, [0.16, 0.5, 0.84], axis=0)
        deviations = np.maximum(high - medians, (high - low) / 2) + 1e-3 * medians + 1e-6
        deviations[-1] = max(deviations[-1], COMPONENT_DEVIATION)
        return cls(medians, deviations)

    def scores(self, measures: Floats) -> Floats:
        return np.asarray(((measures - self.medians) / self.deviations).max(axis=1))


@dataclass(frozen=True, eq=False)
class Detector:
    subspace: Subspace
    weights: tuple[Floats, Floats]
    """One over the standard deviation of each pixel's residual, and of each local sum."""
    scale: Scale
    threshold: float
    held_out: dict[int, float]
    """The scores of the images that were fitted, each by a model without it."""

    @classmethod
    def fit(cls, stack: Stack, rate: float = DEFAULT_RATE, is_clean: bool = False) -> Detector:
        if not (isinstance(rate, Real) and 0 < rate <= 0.5):
            raise ValueError(f"The false-alarm rate must be above 0 and at most 0.5, not {rate!r}.")
        if len(stack) < FEWEST_IMAGES:
            raise ValueError(
                f"It takes {FEWEST_IMAGES} images to learn the usual, not {len(stack)} sample(s)."
            )
        count = np.clip(images_in(SAMPLE_PIXELS, stack.shape), 4 * FEWEST_IMAGES, MOST_IMAGES)
        rows = np.array(spaced_places(len(stack) - 1, int(count)))
        images = _complete(stack)[rows]
        for _ in range(3):
            detector = cls._of(images, rows, rate)
            scores = np.array(list(detector.held_out.values()))
            is_good = scores <= _gumbel_quantile(scores, SURELY_ODD)
            if is_clean or is_good.all() or is_good.sum() < FEWEST_IMAGES:
                break
            images, rows = images[is_good], rows[is_good]
        return detector

    @classmethod
    def _of(cls, images: Floats, rows: np.ndarray, rate: float) -> Detector:
        count = len(images)
        rank = max(1, min(MOST_COMPONENTS, min(count, images[0].size) // IMAGES_A_COMPONENT))
        folds = [np.arange(count) % FOLDS == fold for fold in range(FOLDS)]
        # One unit for all the folds and the last fit, whose residuals share their weights.
        unit = float(np.max(images.max(axis=0).astype(float) - images.min(axis=0))) / 2 or 1.0
        parts = [Subspace.of(images[~fold], rank, unit).split(images[fold]) for fold in folds]
        by_fold, by_pixel = _weights([np.square(own).sum(axis=0) for own, _ in parts], folds)
        sums_by_fold, by_sum = _weights(
            map_threads(lambda i: summed_squares(parts[i][0] * by_fold[i]), range(FOLDS)), folds
        )
        measures = np.empty((count, KINDS + 2))
        for fold, part, first, second in zip(folds, parts, by_fold, sums_by_fold, strict=True):
            measures[fold] = _measures(*part, (first, second))
        del parts[:], sums_by_fold  # room for the last fit
        # On a scale that they had set themselves, few images would look tamer than new ones.
        scores = np.empty(count)
        for fold in folds:
            scores[fold] = Scale.of(measures[~fold]).scores(measures[fold])
        held_out = dict(zip(rows.tolist(), scores.tolist(), strict=True))
        subspace = Subspace.of(images, rank, unit)
        threshold = _upper_quantile(scores, rate)
        return cls(subspace, (by_pixel, by_sum), Scale.of(measures), threshold, held_out)

    def scores(self, stack: Stack) -> Floats:
        """For each image, its most unusual measure, in standard deviations of good images'."""
        if stack.shape[1:] != self.subspace.mean.shape:
            raise ValueError(
                f"These images are {size_text(stack.shape[1:])}, but the good ones are "
                f"{size_text(self.subspace.mean.shape)}."
            )
        return np.concat(map_blocks(self._block_scores, _complete(stack)))

    def differences(self, images: Floats) -> Floats:
        """Each pixel's residual in its standard deviations, (n, h, w), in its worst channel."""
        is_missing = np.isnan(images)
        complete = inpainted(images, is_missing) if is_missing.any() else images
        residuals = self.subspace.split(complete, USUAL_SIGMAS)[0]
        residuals *= self.weights[0]
        return np.take_along_axis(residuals, np.abs(residuals).argmax(1, keepdims=True), 1)[:, 0]

    def _block_scores(self, block: Array) -> Floats:
        images = to_host(block)
        parts = (self.subspace.split(images[span]) for span in pieces(images, PIECE))
        return self.scale.scores(np.concat([_measures(*part, self.weights) for part in parts]))


def _complete(stack: Stack) -> Stack:
    return smoothly_filled(on_host(stack))


def _weights(squares: list[Floats], folds: list[np.ndarray]) -> tuple[list[Floats], Floats]:
    """One over the standard deviations: for each fold without its own images, and from all."""

    def weights(variances: Floats) -> Floats:
        # Places that happened to be quiet must not raise alarms.
        floor = max(np.median(variances), variances.mean() * PRIOR_IMAGES / count) or 1e-12
        return np.asarray(np.maximum(variances, floor) ** -0.5, np.float32)

    total, count = reduce(np.add, squares), len(folds[0])
    others = (
        (total - own) / (count - fold.sum()) for own, fold in zip(squares, folds, strict=True)
    )
    return list(map(weights, others)), weights(total / count)


def _measures(residuals: Floats, components: Floats, weights: tuple[Floats, Floats]) -> Floats:
    """The largest local sum of each kind, the whole residual, and the largest component."""
    residuals *= weights[0]
    flat = residuals.reshape(len(residuals), -1)
    whole = np.sqrt(np.vecdot(flat, flat))
    return np.column_stack([peaks(residuals, weights[1]), whole, components])


def _gumbel_quantile(scores: Floats, rate: float) -> float:
    """Where the maxima of good images pass so rarely, going by scores that a few odd ones spare."""
    middle, high = np.quantile(scores, [0.5, 0.8])
    at_middle, at_high, wanted = (-math.log(-math.log(1 - x)) for x in (0.5, 0.2, rate))
    return float(middle + (high - middle) * (wanted - at_middle) / (at_high - at_middle))


def _upper_quantile(scores: Floats, rate: float) -> float:
    """Counted where scores are many, and else by an exponential tail on the highest of them."""
    scores, beyond = np.sort(scores)[::-1], rate * (len(scores) + 1)
    count = max(3, len(scores) // 8)
    if beyond >= min(count, 8):
        return float(np.interp(beyond - 1, np.arange(len(scores)), scores))
    # The predictive quantile, which allows for the tail's scale being known from so few scores.
    excess = np.sum(scores[:count] - scores[count])
    return float(scores[count] + excess * (((count + 1) / beyond) ** (1 / count) - 1))
