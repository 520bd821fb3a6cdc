"""Choose which descriptors to compare, and WCCN's shrinkage, on the training images alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.spectrum import leading
from ..core.threads import map_threads
from .descriptors import Descriptors
from .search import Indices
from .wccn import anchor, less_label_means, ridge

MIXES = (("pixels", "coarse_edges", "fine_edges"), ("coarse_edges",), ("fine_edges",), ("pixels",))
SHRINKAGES = (1e-3, 1e-4, 1e-2, 1e-1)
"""The first mix and the first shrinkage stand where no label has two images to compare."""
SAMPLE = 400
"""The most images that the choice is made on."""
TWINS, FEWEST_BESIDE_TWINS = 0.8, 4
"""Two labels are twins if each is the next label of this share of the other's images."""


class Settings(NamedTuple):
    weights: dict[str, float]
    """The descriptors to compare, each with the factor that gives it unit total variance."""
    shrinkage: float


def tune(descriptors: Descriptors, codes: Indices) -> Settings:
    """The settings under which images, left out one at a time, best find their own label."""
    rows = _sample(descriptors, codes)
    codes = np.unique(codes[rows], return_inverse=True)[1]
    products = {name: _products(values[rows]) for name, values in descriptors.items()}
    variances = {name: np.trace(products[name]) / len(rows) for name in descriptors}
    mixes = [
        {name: float(variances[name] ** -0.5) for name in mix if variances[name]} for mix in MIXES
    ]
    mixes = [mix for mix in mixes if mix] or [dict.fromkeys(descriptors, 1.0)]
    if not 1 < codes.max() + 1 < len(codes):
        return Settings(mixes[0], SHRINKAGES[0])

    def tables(mix: dict[str, float]) -> list[Floats]:
        kernel = np.sum([weight**2 * products[name] for name, weight in mix.items()], axis=0)
        return left_out_cosines(kernel, codes, SHRINKAGES)

    cosines = [table for each in map_threads(tables, mixes) for table in each]
    counted = (np.bincount(codes)[codes] > 1) & ~_are_twins(cosines[0], codes)
    scores = [_score(_margins(table, codes)[0][counted]) for table in cosines]
    mix, shrinkage = divmod(int(np.argmax(scores)), len(SHRINKAGES))
    return Settings(mixes[mix], SHRINKAGES[shrinkage])


def left_out_cosines(kernel: Floats, codes: Indices, shrinkages: tuple[float, ...]) -> list[Floats]:
    """For each shrinkage, the cosines of image i to all, after a whitening fitted without image i.

    Leaving out one image takes one rank off the within-label scatter, so the Sherman-Morrison
    formula gives all n whitenings from one decomposition of `kernel`, the images' inner products.
    """
    count, sizes = len(codes), np.bincount(codes)[codes]
    with_residuals = less_label_means(kernel, codes).T
    values, vectors = leading(less_label_means(with_residuals, codes))
    along = with_residuals @ vectors
    tables = []
    for shrinkage in shrinkages:
        penalty = ridge(shrinkage, values.sum(), np.trace(kernel))
        products = kernel - (weighted := along / np.sqrt(values + penalty)) @ weighted.T
        products /= penalty
        residuals = less_label_means(products, codes)  # of image i's residual with image j
        leverages = vectors**2 @ (values / (values + penalty))
        gains = ((sizes > 1) / np.maximum((sizes - 1) / sizes - leverages, 1e-12))[:, None]
        products += anchor(products, count) ** 2
        squares = products.diagonal() + gains * residuals**2
        products += gains * residuals.diagonal()[:, None] * residuals
        squares *= squares.diagonal()[:, None].copy()
        tables.append(np.divide(products, np.sqrt(squares, out=squares), out=products))
    return tables


def _margins(cosines: Floats, codes: Indices) -> tuple[Floats, Indices]:
    """How much nearer each image is to its own label than to the next, and which that is."""
    same = codes[:, None] == codes
    own = np.where(same & ~np.eye(len(codes), dtype=bool), cosines, -1).max(axis=1)
    others = np.where(same, -1, cosines)
    return own - others.max(axis=1), codes[others.argmax(axis=1)]


def _are_twins(cosines: Floats, codes: Indices) -> NDArray[np.bool_]:
    """One person under two labels would favour whatever tells that person's sittings apart."""
    margins, nexts = _margins(cosines, codes)
    sizes = np.bincount(codes)
    pair = np.where(sizes > 1, np.bincount(codes, margins) / sizes, np.inf).argsort()[:2]
    is_of_pair = np.isin(codes, pair)
    is_mutual = np.isin(nexts[is_of_pair], pair).mean() >= TWINS
    return is_of_pair & bool(is_mutual and np.sum(sizes > 1) >= 2 + FEWEST_BESIDE_TWINS)


def _score(margins: Floats) -> float:
    """A smooth count of the images that are nearer their own label: errors alone are too few."""
    return float(np.tanh(2 * margins / (np.abs(margins).mean() or 1)).mean())


def _products(values: Floats) -> Floats:
    shifted = values - values[0].astype(np.float64)  # equal rows then give exactly zero
    shifted -= shifted.mean(axis=0)
    return np.asarray(shifted @ shifted.T)


def _sample(descriptors: Descriptors, codes: Indices) -> Indices:
    """Up to SAMPLE images, several of each label. A copy would be found too easily to be of use."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    sizes = np.bincount(codes)
    each = max(5, SAMPLE // len(sizes))
    order = shuffled[np.lexsort((codes[shuffled], -np.minimum(sizes, each)[codes[shuffled]]))]
    chosen: dict[bytes, int] = {}
    taken = np.zeros_like(sizes)
    for row in order:
        if taken[codes[row]] < each and len(chosen) < SAMPLE:
            taken[codes[row]] += chosen.setdefault(descriptors["pixels"][row].tobytes(), row) == row
    return np.array(list(chosen.values()))
