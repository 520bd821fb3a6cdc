"""Turn pixels into grey components of about unit range, which are denoised one by one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.spectrum import leading
from .tiles import Floats


@dataclass(frozen=True)
class Colours:
    centre: Floats
    """The mean colour, in a float that holds the pixels exactly."""
    unit: float
    axes: Floats
    """(channels, components): a photograph's principal colours, or else each channel alone."""

    @classmethod
    def of(cls, sample: NDArray[Any], mean: Floats, is_rgb: bool) -> Colours:
        pixels = sample.reshape(-1, sample.shape[-1])
        some = pixels[np.random.default_rng(0).integers(len(pixels), size=2**14)].astype(float)
        whole = float(pixels.max()) - float(pixels.min())
        low, high = np.quantile(some, [0.001, 0.999])
        # A few wild pixels must neither drown the others in rounding, nor overflow when squared.
        unit = max(float(high - low) or whole, 1e-9 * whole) or 1.0
        unit = 2.0 ** math.floor(math.log2(unit))  # Exact, so one channel cannot sway another.
        is_ordinary = 1e-30 < unit < 1e20
        dtype = np.result_type(pixels, np.float32 if is_ordinary else np.float64)
        centre = (
            mean.clip(*np.quantile(some, [0.001, 0.999], axis=0)).mean(axis=(0, 1)).astype(dtype)
        )
        if not is_rgb:
            return cls(centre, unit, np.eye(len(centre), dtype=np.float32))
        spread = (some - some.mean(axis=0)) / unit
        return cls(centre, unit, leading(spread.T @ spread).vectors.astype(np.float32))

    def component(self, pixels: NDArray[Any], index: int) -> tuple[Floats, Floats]:
        """One principal colour, and the brightness that its photon noise would follow."""
        if self.axes[index, index] == 1:
            grey = self._channel(pixels, index)
            return grey, grey
        values, brightness = (np.zeros(pixels.shape[:-1], np.float32) for _ in range(2))
        for channel, weight in enumerate(self.axes[:, index]):
            part = weight * self._channel(pixels, channel)
            values += part
            brightness += weight * part
        return values, brightness

    def of_changes(self, changes: Floats, index: int) -> Floats:
        """One component of values that are centred and scaled already."""
        return (
            changes[..., index] if self.axes[index, index] == 1 else changes @ self.axes[:, index]
        )

    def change(self, component: Floats, index: int) -> Floats:
        """What a change of one component does to the pixels."""
        weights = self.axes[:, index].astype(self.centre.dtype) * self.unit
        return component[..., None] * weights

    def _channel(self, pixels: NDArray[Any], channel: int) -> Floats:
        values = np.subtract(pixels[..., channel], self.centre[channel], dtype=self.centre.dtype)
        values /= self.unit
        return np.asarray(values, np.float32)
