"""How well each method rebuilds the images from a given share of their numbers."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.quality import decibels
from .settings import METHODS, Setting
from .slices import Outcome
from .subset import Subset


@dataclass(frozen=True)
class Storage:
    """The setting of a method that rebuilds the images best at a ratio of at least `target`."""

    target: float
    setting: Setting
    numbers: int
    """The coefficients of one image."""
    ratio: float
    """Pixels over coefficients plus basis entries."""
    fitted_psnr: float
    """Of the images that the basis was fitted to. The setting is chosen by this."""
    held_out_psnr: float
    """Of images that the basis has not seen."""

    @property
    def method(self) -> str:
        return self.setting.method

    def as_row(self) -> dict[str, Any]:
        return {"target": self.target, "method": self.method} | vars(self)


def best_storage(
    subset: Subset, outcomes: Iterable[Outcome], targets: Iterable[float]
) -> list[Storage]:
    """For each target ratio, a row for each method that can reach it."""
    shape = subset.images.shape
    fitted, held_out = _mean_errors(subset, outcomes)
    ratios = {largest: _ratios(largest, shape) for largest in fitted}
    rows = []
    for target in targets:
        by_method = defaultdict(list)
        for largest, errors in fitted.items():
            allowed = np.where(ratios[largest] >= target, errors, np.inf)
            p, q = divmod(int(allowed.argmin()), allowed.shape[1])
            if allowed[p, q] < np.inf:
                setting = largest.sliced(p + 1, q + 1)
                sizes = setting.numbers(shape), setting.ratio(shape)
                both = errors[p, q], held_out[largest][p, q]
                psnrs = (decibels(error, subset.data_range) for error in both)
                by_method[setting.method].append(Storage(target, setting, *sizes, *psnrs))
        rows += [max(by_method[name], key=_merit) for name in METHODS if name in by_method]
    return rows


def storage_curves(
    subset: Subset, outcomes: Iterable[Outcome], targets: list[float]
) -> list[Storage]:
    """The best at the targets, and twice for each doubling up to one number an image."""
    steps = range(int(2 * math.log2(subset.images[0].size / min(targets))) + 1)
    ladder = sorted({*targets, *(min(targets) * 2 ** (step / 2) for step in steps)})
    return list({row.setting: row for row in best_storage(subset, outcomes, ladder)}.values())


def _merit(row: Storage) -> tuple[float, float]:
    return row.fitted_psnr, row.ratio


def _mean_errors(
    subset: Subset, outcomes: Iterable[Outcome]
) -> tuple[dict[Setting, Floats], dict[Setting, Floats]]:
    """Each fit's mean squared errors: on the fitted images, and pooled over the folds."""
    fitted = {}
    sums = dict[Setting, Any]()
    pixels = dict[Setting, int]()
    for (setting, fold, *_), errors, *_ in outcomes:
        if errors is None:
            continue
        if fold is None:
            fitted[setting] = errors / subset.images.size
        else:
            size = len(subset.folds[fold].test) * math.prod(subset.images.shape[1:])
            sums[setting] = sums.get(setting, 0) + errors
            pixels[setting] = pixels.get(setting, 0) + size
    return fitted, {setting: sums[setting] / pixels[setting] for setting in sums}


def _ratios(largest: Setting, shape: tuple[int, ...]) -> Floats:
    """The ratio of each slice, or 0 where the slice is not what the method would fit."""
    ratios: Floats = largest.sliced(*np.indices(largest.grid) + 1).ratio(shape)
    if largest.method == "glram":
        ratios.flat[:-1] = 0
    return ratios
