"""A mixture of Gaussians over tiles, learned from the noisy tiles themselves.

Tiles are columns of coefficients whose noise has unit variance. Each class (flat, an edge of some
direction, a texture) has its own eigenimages. By Tweedie's formula the expected noise in a tile c
is Σ_k p(k | c) C_k⁻¹ (c − μ_k), with μ_k and C_k the mean and covariance of the *noisy* class.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..core.stack import spans
from .tiles import Floats

PIECE = 512
"""Tiles whose products with every class stay in the cache."""
RARE_SHARE = 5e-4
SPARING = 20
"""A rare event is shrunk as if so much stronger: its true height matters more than its noise."""


@dataclass(frozen=True)
class Effort:
    """The most that a fit may use. Scarce data get less."""

    tiles: int
    classes: int
    coupled: int
    """Coefficients with a full covariance. The others are taken to be independent."""
    rounds: int


@dataclass(frozen=True)
class Mixture:
    whiten: Floats
    """(learned classes · d, d): each class's C^(−½) on the d coupled coefficients."""
    centres: Floats
    """(learned classes, d, 1): the whitened means."""
    precisions: Floats
    """(classes, size): 1 / variance of the independent coefficients, and 0 for coupled ones."""
    shrinkage: Floats
    """The share of each of these that is taken for noise: for learned classes, the precision."""
    surprise: Floats
    """(classes, 1): log det C − 2 log p(class)."""

    def noise(self, tiles: Floats) -> Floats:
        learned, d, _ = self.centres.shape
        chances, white = self._weigh(tiles)
        white *= chances[:learned, None]
        noise = self.shrinkage.T @ chances
        noise *= tiles
        noise[:d] += self.whiten.T @ white.reshape(learned * d, -1)
        return noise

    def draw_classes(self, tiles: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
        pieces = spans(tiles.shape[1], PIECE)
        chances = np.hstack([self._weigh(tiles[:, piece])[0] for piece in pieces])
        return np.asarray(np.sum(chances[:-1].cumsum(axis=0) < rng.random(tiles.shape[1]), axis=0))

    def with_rare_classes(self, signals: Floats) -> "Mixture":
        """Add classes with these signal variances, so that what the sample lacked is not erased."""
        surprise = np.log1p(signals).sum(axis=1, keepdims=True) - 2 * np.log(RARE_SHARE)
        return replace(
            self,
            precisions=np.vstack([self.precisions, 1 / (1 + signals)], dtype=np.float32),
            shrinkage=np.vstack([self.shrinkage, 1 / (1 + SPARING * signals)], dtype=np.float32),
            surprise=np.vstack([self.surprise, surprise], dtype=np.float32),
        )

    def _weigh(self, tiles: Floats) -> tuple[Floats, Floats]:
        """p(class | tile), and the tiles as each learned class whitens them."""
        learned, d, _ = self.centres.shape
        white = (self.whiten @ tiles[:d]).reshape(learned, d, -1)
        white -= self.centres
        cost = self.precisions @ np.square(tiles) + self.surprise
        cost[:learned] += np.einsum("kdn,kdn->kn", white, white)
        # The limit keeps clear of subnormal numbers, which are slow.
        odds = np.exp(np.maximum(0.5 * (cost.min(axis=0) - cost), -30))
        return odds / odds.sum(axis=0), white


def fit_mixture(tiles: Floats, evidence: float, effort: Effort) -> Mixture:
    """Stochastic EM on tiles, strongest coefficients first, worth `evidence` independent ones."""
    size, count = tiles.shape
    classes = int(np.clip(np.sqrt(evidence) / 6, 1, effort.classes))
    above_noise = int(np.sum(np.einsum("dn,dn->d", tiles, tiles) > 1.03 * count))
    d = min(size, max(6, min(int(evidence / classes / 8), above_noise, effort.coupled)))
    labels = np.square(tiles[1:d]).sum(axis=0).argsort().argsort() * classes // count
    rng = np.random.default_rng(0)
    for _ in range(effort.rounds):
        labels = _describe(tiles, labels, d, evidence).draw_classes(tiles, rng)
    return _describe(tiles, labels, d, evidence)


def _describe(tiles: Floats, labels: NDArray[np.intp], d: int, evidence: float) -> Mixture:
    groups = [tiles.T[labels == label] for label in np.flatnonzero(np.bincount(labels))]
    shares = np.array([[len(group)] for group in groups]) / len(labels)
    means = np.array([group[:, :d].mean(axis=0, dtype=float) for group in groups])
    centred = [group[:, :d] - mean for group, mean in zip(groups, means, strict=True)]
    values, vectors = np.linalg.eigh([group.T @ group / len(group) for group in centred])
    others = np.array([np.einsum("nd,nd->d", g[:, d:], g[:, d:]) / len(g) for g in groups])
    coupled = 1 + _signal(values, d / (shares * evidence))
    independent = 1 + _signal(others, 1 / (shares * evidence))
    whiten = vectors.mT / np.sqrt(coupled)[..., None]
    precisions = np.hstack([np.zeros_like(coupled), 1 / independent])
    terms = (
        whiten.reshape(-1, d),
        whiten @ means[..., None],
        precisions,
        precisions,
        np.log(np.hstack([coupled, independent])).sum(axis=1, keepdims=True) - 2 * np.log(shares),
    )
    return Mixture(*(term.astype(np.float32) for term in terms))


def _signal(values: Floats, ratio: Floats) -> Floats:
    """The signal's variance along sample eigenvectors, given the dimensions per sample.

    Noise alone gives eigenvalues up to (1 + √ratio)², and tilts the vectors of those above.
    """
    excess = np.maximum(values - 1 - ratio, 2 * np.sqrt(ratio))
    spike = (excess + np.sqrt(np.maximum(excess**2 - 4 * ratio, 0))) / 2
    return np.asarray(np.maximum(spike**2 - ratio, 0) / (spike + ratio))
