"""Fit one basis, and measure all of its slices at once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.basis import Basis
from ..core.blocks import blocks_of
from ..core.door import as_stack
from ..core.fold import to_planes
from ..core.quality import squared_norm
from ..core.sizes import is_small, spans
from ..recognition.search import Indices
from .sample import Sample
from .settings import Setting

PROBES = 64
"""So many images' distances to the gallery stay in cache from one slice to the next."""


class Job(NamedTuple):
    setting: Setting
    fold: int | None
    """None to fit every image."""
    rebuilds: bool = False
    recognises: bool = False


class Trial(NamedTuple):
    job: Job
    errors: Floats | None
    """The squared error of each slice in `Setting.grid`: on the fold, or on every image."""
    neighbours: dict[Setting, Indices]
    """For each recognition step, each image's nearest training image other than itself."""


def fit(setting: Setting, images: NDArray[Any]) -> Basis:
    # Nearly all of GLRAM's gain comes in its first sweep.
    more = (
        {"max_iter": 4 if is_small(images.shape) else 1}
        if "max_iter" in setting.recipe.settings
        else {}
    )
    return setting.recipe.fit(images, **more).without_history()


def run(sample: Sample, job: Job) -> Trial:
    images, errors, neighbours = sample.images, None, {}
    if job.fold is None:
        return Trial(job, slice_errors(fit(job.setting, images), images), {})
    training, test = sample.split(job.fold)
    basis = fit(job.setting, images[training])
    if job.rebuilds:
        errors = slice_errors(basis, images[test])
    if job.recognises:
        steps = job.setting.recognition_steps(images.shape)
        needed = basis if basis.second else basis.truncated(*steps[-1].ranks)
        coefficients = _in_grid(basis, needed.project(images))
        found = nested_neighbours(coefficients, training, [step.grid for step in steps])
        neighbours = dict(zip(steps, found, strict=True))
    return Trial(job, errors, neighbours)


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
    coefficients: NDArray[Any], gallery: Indices, grids: Iterable[tuple[int, int]]
) -> Indices:
    """For growing slices, each image's nearest `gallery` row other than itself: (slices, n).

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
        factors.append((new, enrolled.T))
    nearest = np.empty((len(factors), count), np.intp)
    for span in spans(count, PROBES):
        closeness = np.where(np.arange(count)[span, None] == gallery, -np.inf, 0)
        for step, (probes, enrolled) in enumerate(factors):
            closeness += probes[span] @ enrolled
            nearest[step, span] = closeness.argmax(axis=1)
    return gallery[nearest]
