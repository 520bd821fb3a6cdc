"""What is assumed of the noise: its level, how that varies, and how neighbours share it."""

from dataclasses import dataclass, field, replace

import numpy as np

from .tiles import Floats, Tiling

FAINTEST = 1e-12
"""A variance, in a stack scaled to a range of 1, that float32 can no longer tell from rounding."""


@dataclass(frozen=True)
class Noise:
    """Noise of variance `variance * (1 + slope * (brightness - pivot))`."""

    variance: float
    slope: float = 0
    pivot: float = 0
    spectrum: Floats = field(default_factory=lambda: np.ones((1, 1)))
    """The relative power of a tile's cosine coefficients, with mean 1."""
    by_image: bool = False
    """Whether each image has a level of its own, as particles from many micrographs do."""

    @property
    def is_correlated(self) -> bool:
        return self.spectrum.size > 1

    def relative_variance(self, values: Floats, brightness: Floats) -> Floats | None:
        """Each pixel's variance over `variance`, or None if they are all alike."""
        if self.by_image:
            levels = self.image_levels(values)
            return np.broadcast_to(levels[..., None, None], values.shape).copy()
        return self.at(brightness) if self.slope else None

    def at(self, brightness: Floats) -> Floats:
        """The variance at this brightness, over `variance`."""
        return 1 + self.slope * (brightness - self.pivot)

    def power(self, vertical: Floats, horizontal: Floats) -> Floats:
        """The variance of cosine coefficients at these frequencies, where 1 is Nyquist's."""
        rows, columns = map(_between, (vertical, horizontal), self.spectrum.shape, strict=True)
        return np.asarray(self.variance * np.sum(rows @ self.spectrum * columns, axis=-1))

    def image_levels(self, images: Floats, ring: int = 5) -> Floats:
        """Each image's power from this ring outwards, in its median tile, over this noise's."""
        tiling = Tiling.within(images.shape)
        outer = tiling.rings >= ring
        tiles = tiling.cut(images, next(tiling.layers(images.shape)))
        weights = 1 / self.power(*tiling.frequencies[1:, outer]).astype(np.float32)
        chi_square_median = outer.sum() - 2 / 3
        powers = np.square(tiles @ tiling.basis[outer].T) @ weights / chi_square_median
        powers = np.sort(powers.reshape(*images.shape[:-2], -1))
        blank = np.sum(powers < 0.01, axis=-1, keepdims=True)
        median = np.take_along_axis(powers, (blank + powers.shape[-1] - 1) // 2, axis=-1)
        return np.asarray(np.maximum(median[..., 0], 0.05), np.float32)

    def averaged(self, count: int) -> Noise:
        """The noise in a mean of images."""
        return replace(self, variance=self.variance / count, by_image=False)


WHITE = Noise(1)


def _between(frequency: Floats, size: int) -> Floats:
    """The weights of linear interpolation among `size` frequencies."""
    place = np.minimum(frequency * size, size - 1)
    return np.asarray(1 - np.abs(place[..., None] - np.arange(size))).clip(min=0)
