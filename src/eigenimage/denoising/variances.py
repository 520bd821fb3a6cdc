"""The noise that `denoise` would find, in the units of the images, for other jobs to go by."""

from typing import NamedTuple

import numpy as np

from ..core.stack import Stack
from .denoiser import Measured
from .series import split

MOST_SERIES = 8
"""Depths and positions that are measured."""


class VarianceLine(NamedTuple):
    """A variance against brightness."""

    variance: float
    gain: float = 0
    pivot: float = 0

    def at(self, brightness: float) -> float:
        return self.variance + self.gain * (brightness - self.pivot)


def measure_variances(stack: Stack) -> list[VarianceLine]:
    """For each channel alone: that of the quietest series and, if they differ, quietest image."""
    series = split(stack.annotated(rgb=False))
    by_series = [_lines(each) for each in series[:: -(-len(series) // MOST_SERIES)]]
    return [_quietest(list(lines)) for lines in zip(*by_series, strict=True)]


def _quietest(lines: list[VarianceLine]) -> VarianceLine:
    brightness = float(np.mean([line.pivot for line in lines]))
    return min(lines, key=lambda line: line.at(brightness))


def _lines(stack: Stack) -> list[VarianceLine]:
    measured, lines = Measured.of(stack, sketched=False), []
    for index, centre in enumerate(measured.colours.centre.tolist()):
        component = measured.component(index)
        unit = measured.colours.unit
        if noise := component.noise():
            variance = noise.variance * unit * unit
            if noise.by_image:
                variance *= float(noise.image_levels(component.runs).min())
            lines.append(
                VarianceLine(variance, variance * noise.slope / unit, centre + noise.pivot * unit)
            )
        else:
            lines.append(VarianceLine(0, 0, centre))
    return lines
