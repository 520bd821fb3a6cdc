"""A mixture of Gaussians over tiles, learned from the noisy tiles themselves.

Tiles are columns of coefficients whose noise has unit variance. Each class (flat, an edge of some
direction, a texture) has its own eigenimages. By Tweedie's formula the expected noise in a tile c
is Σ_k p(k | c) C_k⁻¹ (c − μ_k), with μ_k and C_k the mean and covariance of the *noisy* class.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.sizes import spans
from .tiles import SIDE, Floats, Indices, Shifts

PIECE = 512
"""Tiles whose products with every class stay in the cache."""
RARE_SHARE = 1e-4
"""The prior probability of each class that stands by for rare events."""
SPARING = 10
"""A rare event is shrunk as if so much stronger: its true height matters more than its noise."""


@dataclass(frozen=True)
class Effort:
    """The most that a fit may use. Scarce data get less."""

    tiles: int
    classes: int
    coupled: int
    """Coefficients with a full covariance. The others are taken to be independent."""
    rounds: int
    side: int = SIDE
    """Of a tile."""
    layers: int = SIDE
    """The tiles over each pixel."""
    is_causal: bool = False
    """Whether a frame is denoised only by the tiles that end in it, so that nothing shows early."""
    overlap_worth: int = 10
    """Overlapping tiles tell about as much as this many times the disjoint ones."""

    @property
    def shifts(self) -> Shifts:
        """Of each layer's grid, evenly staggered. Causal tiles start at every frame anyway."""
        if self.is_causal:
            steps = (i * self.side // self.layers for i in range(self.layers))
            return tuple((0, step, 3 * step) for step in steps)
        return tuple((i // 2 + i // 16, i, 3 * i + i // self.side) for i in range(self.layers))


@dataclass(frozen=True)
class Mixture:
    coupled: Indices
    """The d strongest coefficients, which have a full covariance in each learned class."""
    whiten: Floats
    """(learned classes · d, d): each class's C^(−½) on the coupled coefficients."""
    centres: Floats
    """(learned classes, d, 1): the whitened means."""
    precisions: Floats
    """(classes, size): 1 / variance of the independent coefficients, and 0 for coupled ones."""
    shrinkage: Floats
    """The share of each of these that is taken for noise: for learned classes, the precision."""
    log_normaliser: Floats
    """(classes, 1): log det C − 2 log p(class)."""

    def noise(self, tiles: Floats) -> Floats:
        learned, d, _ = self.centres.shape
        posteriors, white = self._weigh(tiles)
        white *= posteriors[:learned, None]
        noise = self.shrinkage.T @ posteriors
        noise *= tiles
        noise[self.coupled] += self.whiten.T @ white.reshape(learned * d, -1)
        return noise

    def draw_classes(self, tiles: Floats, rng: np.random.Generator) -> Indices:
        pieces = spans(tiles.shape[1], PIECE)
        posteriors = np.hstack([self._weigh(tiles[:, piece])[0] for piece in pieces])
        return np.asarray(
            np.sum(posteriors[:-1].cumsum(axis=0) < rng.random(tiles.shape[1]), axis=0)
        )

    def with_rare_classes(self, signals: Floats) -> Mixture:
        """Add classes with these signal variances, so that what the sample lacked is not erased."""
        log_normaliser = np.log1p(signals).sum(axis=1, keepdims=True) - 2 * np.log(RARE_SHARE)
        return replace(
            self,
            precisions=np.vstack([self.precisions, 1 / (1 + signals)], dtype=np.float32),
            shrinkage=np.vstack([self.shrinkage, 1 / (1 + SPARING * signals)], dtype=np.float32),
            log_normaliser=np.vstack([self.log_normaliser, log_normaliser], dtype=np.float32),
        )

    def _weigh(self, tiles: Floats) -> tuple[Floats, Floats]:
        """p(class | tile), and the tiles as each learned class whitens them."""
        learned, d, _ = self.centres.shape
        white = (self.whiten @ tiles[self.coupled]).reshape(learned, d, -1)
        white -= self.centres
        cost = self.precisions @ np.square(tiles) + self.log_normaliser
        cost[:learned] += np.einsum("kdn,kdn->kn", white, white)
        # The limit keeps clear of subnormal numbers, which are slow.
        odds = np.exp(np.maximum(0.5 * (cost.min(axis=0) - cost), -30))
        return odds / odds.sum(axis=0), white


def fit_mixture(tiles: Floats, evidence: float, effort: Effort) -> Mixture:
    """Stochastic EM on tiles that are worth `evidence` independent ones."""
    count = tiles.shape[1]
    classes = int(np.clip(np.sqrt(evidence) / 6, 1, effort.classes))
    powers = np.einsum("dn,dn->d", tiles, tiles) / count
    d = max(6, min(int(evidence / classes / 8), int(np.sum(powers > 1.03)), effort.coupled))
    # The first coefficient, the brightness, always needs a mean of its own.
    coupled = np.append(0, 1 + np.argsort(-powers[1:])[: d - 1])
    # The first classes run from flat to busy.
    labels = np.square(tiles[coupled[1:]]).sum(axis=0).argsort().argsort() * classes // count
    strong, squares = tiles[coupled].T.copy(), np.square(tiles)
    rng = np.random.default_rng(0)
    for _ in range(min(effort.rounds, classes // 2)):
        labels = _describe(strong, squares, labels, coupled, evidence).draw_classes(tiles, rng)
    return _describe(strong, squares, labels, coupled, evidence)


def _describe(
    strong: Floats, squares: Floats, labels: Indices, coupled: Indices, evidence: float
) -> Mixture:
    """The classes of labelled tiles, given their coupled coefficients and the squares of all."""
    members = labels == np.flatnonzero(np.bincount(labels))[:, None]
    counts = members.sum(axis=1, keepdims=True)
    shares = counts / len(labels)
    groups = [strong.compress(member, axis=0).astype(float) for member in members]
    means = np.array([group.mean(axis=0) for group in groups])
    centred = [group - mean for group, mean in zip(groups, means, strict=True)]
    values, vectors = np.linalg.eigh([group.T @ group / len(group) for group in centred])
    variances = 1 + _signal(
        members.astype(np.float32) @ squares.T / counts, 1 / (shares * evidence)
    )
    variances[:, coupled] = 1 + _signal(values, len(coupled) / (shares * evidence))
    whiten = vectors.mT / np.sqrt(variances[:, coupled, None])
    precisions = 1 / variances
    precisions[:, coupled] = 0
    log_normaliser = np.log(variances).sum(axis=1, keepdims=True) - 2 * np.log(shares)
    terms = np.vstack(whiten), whiten @ means[..., None], precisions, precisions, log_normaliser
    return Mixture(coupled, *(term.astype(np.float32) for term in terms))


def _signal(values: Floats, ratio: Floats) -> Floats:
    """The signal's variance along sample eigenvectors, given the dimensions per sample.

    Noise alone gives eigenvalues up to (1 + √ratio)², and tilts the vectors of those above.
    """
    excess = np.maximum(values - 1 - ratio, 2 * np.sqrt(ratio))
    spike = (excess + np.sqrt(np.maximum(excess**2 - 4 * ratio, 0))) / 2
    return np.asarray(np.maximum(spike**2 - ratio, 0) / (spike + ratio))
