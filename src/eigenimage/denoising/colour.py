"""Turn pixels into grey components of about unit range, which are denoised one by one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.spectrum import leading
from .tiles import Floats


@dataclass(frozen=True)
class Colours:
    centre: Floats
    """The median colour, in a float that holds the pixels exactly."""
    unit: float
    axes: Floats
    """(channels, components): the principal colours. Most of the signal goes to the first."""

    @classmethod
    def of(cls, sample: NDArray[Any]) -> "Colours":
        pixels = sample.reshape(-1, sample.shape[-1])
        some = pixels[np.random.default_rng(0).integers(len(pixels), size=2**14)].astype(float)
        whole = float(pixels.max()) - float(pixels.min())
        low, high = np.quantile(some, [0.001, 0.999])
        # A few wild pixels must neither drown the others in rounding, nor overflow when squared.
        unit = max(float(high - low) or whole, 1e-9 * whole) or 1.0
        is_ordinary = 1e-30 < unit < 1e20
        dtype = np.result_type(pixels, np.float32 if is_ordinary else np.float64)
        centre = np.median(some, axis=0).astype(dtype)
        spread = (some - some.mean(axis=0)) / unit
        return cls(centre, unit, leading(spread.T @ spread).vectors.astype(np.float32))

    def split(self, pixels: NDArray[Any]) -> list[tuple[Floats, Floats]]:
        """Each component, and the brightness that its photon noise would follow."""
        values = ((pixels - self.centre) / self.unit).astype(np.float32, copy=False)
        if len(self.axes) == 1:
            return [(values[..., 0], values[..., 0])]
        return [(_mix(values, axis), _mix(values, axis**2)) for axis in self.axes.T]

    def merge(self, components: list[Floats]) -> Floats:
        """Turn changes of the components into changes of the pixels."""
        changes = np.stack(components, axis=-1)
        if len(self.axes) > 1:
            changes = _mix(changes, self.axes.T)
        return np.multiply(changes, self.unit, dtype=self.centre.dtype)


def _mix(values: Floats, weights: Floats) -> Floats:
    return np.tensordot(values, weights, 1)
