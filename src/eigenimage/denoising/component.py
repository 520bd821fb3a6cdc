"""What is known of one grey component before any choice is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.survey import spaced_places
from .boxes import Place
from .measuring import measure_noise
from .noise import Noise
from .shared import Shared, strong_eigenimages
from .tiles import Floats, Mask

MOST_IMAGES = 256
"""To find eigenimages in."""


@dataclass(frozen=True)
class Component:
    """A sample shaped (runs, frames, rows, columns), and the mean of all `count` images."""

    runs: Floats
    brightness: Floats
    mean: Floats
    mean_brightness: Floats
    live: Mask
    """(runs, 1, rows, columns): false in masks and borders."""
    places: Sequence[Place]
    count: int
    step: float
    """The spacing of the pixels' values, if they lie evenly apart."""
    is_clipped: bool
    sketch: Floats
    """Centred sums of the whole images, which each hold one image's noise. There may be none."""

    @property
    def is_sketched(self) -> bool:
        return len(self.sketch) > 0

    @cached_property
    def whole_images(self) -> Floats:
        """Some of the sample's images, or none if they were cropped."""
        if self.runs.shape[2:] != self.mean.shape:
            return self.mean[None][:0]
        images = self.runs.reshape(-1, *self.mean.shape)
        return images.take(spaced_places(len(images) - 1, min(len(images), MOST_IMAGES)), axis=0)

    @cached_property
    def shared(self) -> Shared:
        """With its noise still in it."""
        return Shared(self.mean, strong_eigenimages(self.whole_images - self.mean))

    def without(self, shared: Shared | None) -> Floats:
        if shared is None:
            return self.runs
        return np.stack(list(map(shared.removed_from, self.runs, self.places, strict=True)))

    def noise(self) -> Noise | None:
        versions = self._versions()
        return measure_noise(versions, self.brightness, self.live, self.step, self.is_clipped)

    def _versions(self) -> list[Floats]:
        """The sample, and the sample less what it shares, scaled to hold the same noise."""
        if self.count == 1:
            return [self.runs]
        k = len(self.shared.eigenimages)
        kept = (1 - 1 / self.count) * (1 - k / self.mean.size)
        kept *= 1 - k / (self.runs.shape[0] * self.runs.shape[1])
        return [self.runs, self.without(self.shared) / kept**0.5]
