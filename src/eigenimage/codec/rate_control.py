"""Bend the step of a file's later chunks, so that one pass ends on the PSNR or size asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .passes import Tally
from .rate_model import RateModel
from .transform import Numbers

FACTORS = np.geomspace(1 / 1.15, 1.15, 15)
"""A later chunk's step is within these of the file's, and so its error within about 0.8 dB."""


@dataclass
class RateControl:
    model: RateModel
    miss: Callable[[Tally], float]
    """How far a whole stack's tally is from the aim. It falls as the step grows."""
    step: float
    count: int
    mean_step: float = 0
    """Over the images so far, were they all."""
    _predicted: list[Numbers] = field(default_factory=list)

    def next_step(self, done: Tally, wave: slice) -> float:
        """For the images of this wave, given the tally of all before it."""
        step = self.step
        if done.images:
            per_rate = np.array([done.squared_error, done.bytes]) / np.sum(self._predicted, axis=0)
            misses = []
            for factor in FACTORS:
                error, size = per_rate * self.model.rates(
                    slice(wave.start, self.count), step * factor
                )
                whole = {"squared_error": done.squared_error + error, "bytes": done.bytes + size}
                misses.append(self.miss(replace(done, images=self.count, **whole)))
            if np.isfinite(misses).all():
                step *= float(np.interp(0, np.negative(misses), FACTORS))
        self._predicted.append(self.model.rates(wave, step))
        self.mean_step += step * (wave.stop - wave.start) / self.count
        return step
