"""Fit one basis, and measure all of its slices at once."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.blocks import blocks_of
from ..core.conversion import as_stack
from ..core.fold import to_planes
from ..core.quality import squared_norm
from ..core.recipe import Recipe
from ..core.sizes import is_small, spans
from ..core.survey import spaced_places
from ..recognition.search import Indices
from .settings import Setting
from .subset import Subset

PROBES = 64
"""So many images' distances to the gallery stay in cache from one slice to the next."""
MOST_LEFT_OUT = 2000
"""Of the training images, to choose a setting by."""


class Job(NamedTuple):
    """One fit. It is to the training images of a fold, of a split or of both, or else to all."""

    setting: Setting
    fold: int | None = None
    split: int | None = None


class Outcome(NamedTuple):
    job: Job
    errors: Floats | None
    """The squared error of each slice in `Setting.grid`: on the fold, or on every image."""
    neighbours: dict[Setting, Indices]
    """For each recognition step, the training image that is nearest to each test image."""
    left_out_accuracy: dict[Setting, float]
    """For each step, the share of training images whose nearest other one has their label."""


def fit(setting: Setting, images: NDArray[Any]) -> Basis:
    parameters = setting.recipe.parameters
    if "max_iter" in setting.recipe.settings:  # nearly all of GLRAM's gain is in its first sweep
        parameters["max_iter"] = 4 if is_small(images.shape) else 1
    return Recipe(setting.method, parameters).fit(images, variances=False).without_history()


def run(subset: Subset, ranks: Sequence[int], job: Job) -> Outcome:
    images, setting = subset.images, job.setting
    if job.split is None:
        training, test, _ = (..., ..., None) if job.fold is None else subset.folds[job.fold]
        return Outcome(job, slice_errors(fit(setting, images[training]), images[test]), {}, {})
    training, test, _ = subset.splits[job.split]
    basis = fit(setting, images[training])
    errors = None if job.fold is None else slice_errors(basis, images[subset.folds[job.fold].test])
    steps = setting.recognition_steps(images.shape, ranks)
    needed = basis if basis.second else basis.truncated(*steps[-1].ranks)
    left_out = training[spaced_places(len(training) - 1, MOST_LEFT_OUT)]
    nearest = nested_neighbours(
        _in_grid(basis, needed.project(images)),
        training,
        np.concat([test, left_out]),
        [step.grid for step in steps],
    )
    accuracies = np.mean(subset.codes[nearest[:, len(test) :]] == subset.codes[left_out], axis=1)
    neighbours = dict(zip(steps, nearest[:, : len(test)].copy(), strict=True))
    return Outcome(job, errors, neighbours, dict(zip(steps, accuracies.tolist(), strict=True)))


def slice_errors(basis: Basis, images: NDArray[Any]) -> Floats:
    """The squared error of every slice: that of the whole basis, plus the energy dropped."""
    blocks = blocks_of(as_stack(images))
    return np.maximum(sum(_block_errors(basis, images[span]) for span in blocks), 0.0)


def _block_errors(basis: Basis, images: NDArray[Any]) -> Floats:
    coefficients = basis.project(images)
    residual = squared_norm(np.subtract(basis.restore(coefficients), images, dtype=np.float64))
    grid = _in_grid(basis, coefficients).astype(np.float64)
    kept = np.einsum("npqm,npqm->pq", grid, grid).cumsum(0).cumsum(1)
    if basis.fold.pads(*images.shape[1:3]):
        kept += _padding_energy(basis, coefficients)
    errors: Floats = residual + (kept[-1, -1] - kept)
    return errors


def _padding_energy(basis: Basis, coefficients: NDArray[Any]) -> Floats:
    """What each slice puts in the fold's padding, where it is cropped and so is no error."""
    h, w = basis.mean.shape[:2]
    count, length = basis.fold.lines(h, w)
    tails = basis.sides[0].vectors[h * w - (count - 1) * length :]
    last_lines = basis.fold.oriented(to_planes(coefficients))[:, :, -1].astype(np.float64)
    last_lines = last_lines.reshape(-1, tails.shape[1])
    products = (last_lines.T @ last_lines) * (tails.T @ tails)
    return np.asarray(products.cumsum(0).cumsum(1).diagonal())


def _in_grid(basis: Basis, coefficients: NDArray[Any]) -> NDArray[Any]:
    """Coefficients as (n, p, q, m), where every slice is [:, :p, :q]."""
    if len(basis.ranks) == 2:
        return coefficients.reshape(*coefficients.shape[:3], -1)
    by_component = coefficients if basis.right is None else coefficients.swapaxes(1, 2)
    return by_component.reshape(len(coefficients), 1, by_component.shape[1], -1)


def nested_neighbours(
    coefficients: NDArray[Any], gallery: Indices, probes: Indices, grids: Iterable[tuple[int, int]]
) -> Indices:
    """For growing slices, each probe's nearest `gallery` row other than itself: (slices, probes).

    The nearest g has the largest x·g − g·g / 2, to which each slice only adds its new terms.
    """
    count = len(coefficients)
    factors, used = [], np.zeros(coefficients.shape[1:3], bool)
    for p, q in grids:
        rows, columns = np.nonzero(~used[:p, :q])
        used[:p, :q] = True
        new = np.hstack([coefficients[:, rows, columns].reshape(count, -1), np.ones((count, 1))])
        enrolled = new[gallery]
        enrolled[:, -1] = -np.vecdot(enrolled[:, :-1], enrolled[:, :-1]) / 2
        factors.append((new[probes], enrolled.T))
    nearest = np.empty((len(factors), len(probes)), np.intp)
    for span in spans(len(probes), PROBES):
        closeness = np.where(probes[span, None] == gallery, -np.inf, 0)
        for step, (asked, enrolled) in enumerate(factors):
            closeness += asked[span] @ enrolled
            nearest[step, span] = closeness.argmax(axis=1)
    return gallery[nearest]
