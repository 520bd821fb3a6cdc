"""Estimate the error of a way of denoising, with no clean image to compare with.

Stein's unbiased risk estimate: removing g(y) from y leaves an error of |g|² − 2σ² div g, plus a
constant. A small random perturbation of y measures the divergence.
"""

from dataclasses import dataclass, replace
from itertools import count, product

import numpy as np

from .component import Component
from .level import Volume, fit_level
from .mixture import Effort
from .noise import Noise
from .pyramid import correction, octaves
from .shared import Shared
from .tiles import SIDE, Floats, cosines

QUICK = Effort(tiles=2500, classes=5, coupled=20, rounds=2)
"""A small mixture, which is enough to rank the options."""
WINDOW = 64
"""The side of the patches that the risk is estimated on."""
PERTURBATION = 0.1
"""In units of the noise: small enough to measure a derivative, and far above rounding."""
LEAST_WEIGHT = 0.4
"""A coarser level that earns less is not worth its time."""
STILL_LAYERS, COARSE_LAYERS = 2, 4
"""Of causal tiles, which each give one frame: on still scenes, and coarse scales of moving ones."""
LEAST_GAIN = 1e-4
"""Nor is one that removes less than this share of the noise's variance."""


@dataclass(frozen=True)
class Option:
    shared: Shared | None
    penalty: float = 0
    """The risk from noise that is left in the shared images, which no perturbation reaches."""
    depth: int = 1
    side: int = SIDE
    is_causal: bool = False
    is_movie: bool = False
    """If so, only the finest detail may come from later frames, so that no region's sum does."""
    is_faithful: bool = False
    """Whether all that recurs in the stack is set apart, in a few patterns a tile."""

    def deepened(self, depth: int, bonus: float, is_causal: bool = False) -> Option:
        shared = self.shared and replace(self.shared, smoothed=True)
        return replace(
            self, shared=shared, depth=depth, is_causal=is_causal, penalty=self.penalty - bonus
        )

    def effort(self, usual: Effort, octave: int) -> Effort:
        if self.is_causal or (self.is_movie and octave):
            layers = STILL_LAYERS if self.is_causal else COARSE_LAYERS
            return replace(usual, side=self.side, is_causal=True, layers=layers)
        return replace(usual, side=self.side)

    @property
    def rank(self) -> float:
        """Of its local patterns, if it has any."""
        return self.shared.local.rank if self.shared and self.shared.local else 0


@dataclass(frozen=True)
class Estimate:
    option: Option
    risk: float
    """In units of the noise's variance, less a constant."""
    weights: list[float]
    """The best weight of each coarser level."""


class RiskEstimator:
    """Validates on windows of about `pixels` pixels, and learns elsewhere to expose overfitting."""

    def __init__(self, component: Component, noise: Noise, pixels: int) -> None:
        self.component, self.noise = component, noise
        self.variance = noise.relative_variance(component.runs, component.brightness)
        runs, frames, height, width = component.runs.shape
        rows, columns = min(height, WINDOW), min(width, WINDOW)
        wanted = max(1, round(pixels / (frames * rows * columns)))
        validation = np.unique((np.arange(wanted) + 0.5) * runs // wanted).astype(int)
        validation = validation[:: -(-len(validation) // max(1, runs // 3))]
        self.training = np.delete(np.arange(runs), validation if runs > 2 else [])
        self.validation = validation
        grid = product(range(len(validation)), _starts(height, rows), _starts(width, columns))
        self.windows = [
            np.s_[run, :, top : top + rows, left : left + columns]
            for run, top, left in np.random.default_rng(0).permutation(list(grid))[:wanted]
        ]
        self.perturbation = _like_noise(noise, (len(validation), frames, height, width))

    def estimate(self, option: Option) -> Estimate:
        runs = Volume(self.component.without(option.shared), self.variance)
        # Two copies of each window, of which the second is perturbed.
        pair = runs[self.validation].map(lambda array: np.stack([self._windows(array)] * 2))
        perturbed = self.component.runs[self.validation] + PERTURBATION * self.perturbation
        if option.shared:
            places = (self.component.places[run] for run in self.validation)
            perturbed = np.stack(
                list(map(option.shared.removed_from, perturbed, places, strict=True))
            )
        pair.values[1] = self._windows(perturbed)
        plain = self._windows(self.perturbation)
        probe = plain if pair.variance is None else plain * pair.variance[0]

        def divergence(removed: Floats) -> float:
            return _dot(removed[1] - removed[0], probe) / PERTURBATION

        def noise_at(octave: int, training: Volume, validation: Volume) -> Floats:
            effort = option.effort(QUICK, octave)
            return fit_level(training, self.noise, option.depth, effort, octave).noise_in(
                validation
            )

        by_level = map(noise_at, count(), octaves(runs[self.training]), octaves(pair))
        noise, weights = next(by_level), list[float]()
        if option.is_movie:
            noise += correction(noise, next(by_level))
            weights.append(1.0)
        for coarse in by_level:
            change = correction(noise, coarse)
            gain = divergence(change) - _dot(noise[0], change[0])
            cost = _dot(change[0], change[0])
            if gain <= LEAST_WEIGHT * cost or gain < LEAST_GAIN * _dot(plain, plain):
                break
            weights.append(min(gain / cost, 1))
            noise += weights[-1] * change
        risk = (_dot(noise[0], noise[0]) - 2 * divergence(noise)) / _dot(plain, plain)
        return Estimate(option, risk + option.penalty * self._mean_variance, weights)

    @property
    def _mean_variance(self) -> float:
        return 1 if self.variance is None else max(float(self.variance[self.validation].mean()), 0)

    def _windows(self, runs: Floats) -> Floats:
        return np.stack([runs[window] for window in self.windows])


def _starts(size: int, window: int) -> range:
    """Whole windows side by side, about the middle."""
    return range(size % window // 2, size - window + 1, window)


def _dot(left: Floats, right: Floats) -> float:
    return float(np.sum(left * right, dtype=np.float64))


def _like_noise(noise: Noise, shape: tuple[int, ...]) -> Floats:
    height, width = shape[-2:]
    power = noise.power(np.arange(height)[:, None] / height, np.arange(width) / width)
    white = np.random.default_rng(1).standard_normal(shape, np.float32)
    return cosines(height).T @ (white * np.sqrt(power, dtype=np.float32)) @ cosines(width)
