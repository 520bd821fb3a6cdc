"""Everything that was learned from a stack, and its use on a run of images."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, to_host
from ..core.blocks import derive
from ..core.stack import Stack
from .boxes import Box, Place, crops
from .clipping import Clipping, find_clipping
from .colour import Colours
from .component import Component
from .counts import lattice_step
from .masks import extended
from .planning import Plan, make_plan
from .survey import draw_sample, draw_sketch, mean_and_fixed, with_channels
from .tiles import Floats, Mask


@dataclass(frozen=True)
class Measured:
    """What is read of a stack before anything is chosen."""

    runs: NDArray[Any]
    places: list[Place]
    count: int
    clipping: Clipping | None
    colours: Colours
    mean: Floats
    fixed: Mask
    sketch: Floats

    @classmethod
    def of(cls, stack: Stack, sketched: bool = True) -> Measured:
        runs, places = draw_sample(stack)
        clipping = find_clipping(runs)
        if clipping:
            runs = clipping.undo(runs)
            stack = derive(stack, partial(_unclipped, clipping), dtype=runs.dtype)
        mean, fixed = mean_and_fixed(stack)
        colours = Colours.of(runs, mean, bool(stack.metadata.rgb))
        sketch = draw_sketch(stack, mean, colours.unit) if sketched else mean[None][:0]
        mean = mean.astype(colours.centre.dtype)
        return cls(runs, places, len(stack), clipping, colours, mean, fixed, sketch)

    def component(self, index: int) -> Component:
        live = _live(crops(self.fixed[None], self.places))
        return Component(
            *_grey(self.colours, self.runs, index, live),
            *_grey(self.colours, self.mean, index, _live(self.fixed)),
            live,
            self.places,
            self.count,
            lattice_step(self.runs) / self.colours.unit,
            bool(self.clipping),
            self.colours.of_changes(self.sketch, index),
        )


@dataclass(frozen=True)
class Denoiser:
    clipping: Clipping | None
    colours: Colours
    plans: list[Plan | None]
    """One for each principal colour, or None where it has no noise."""
    fixed: Mask

    @classmethod
    def learn(cls, stack: Stack, sigma: float | None, most_frames: int) -> Denoiser:
        measured = Measured.of(stack)
        sigma = sigma and sigma / measured.colours.unit
        channels = range(measured.runs.shape[-1])
        plans = [make_plan(measured.component(index), sigma, most_frames) for index in channels]
        return cls(measured.clipping, measured.colours, plans, measured.fixed)

    @property
    def least_sigma(self) -> float:
        """Of the noise that is removed, where the images are darkest."""
        return self.colours.unit * min((p.least_sigma for p in self.plans if p), default=np.inf)

    def clean(self, images: NDArray[Any], frames: slice, box: Box) -> Floats:
        """Denoise a box of some frames of `images`, (n, h, w, c). The other frames lend context."""
        pixels = images[:, *box.padded]
        wanted = frames, *box.inside
        values = self.clipping.undo(pixels) if self.clipping else pixels
        clean = values[wanted].astype(self.colours.centre.dtype)
        for index, plan in enumerate(self.plans):
            if plan:
                grey = _grey(self.colours, values, index, _live(self.fixed[box.padded]))
                noise = plan.noise_in(*grey, frames, box.padded)
                clean -= self.colours.change(noise[:, *box.inside], index)
        if self.clipping:
            np.clip(clean, self.clipping.low, self.clipping.high, out=clean)
        np.copyto(clean, pixels[wanted], where=self.fixed[box.place])
        return clean


def _unclipped(clipping: Clipping, block: Array) -> Array:
    return clipping.undo(with_channels(to_host(block))).reshape(block.shape)


def _live(fixed: Mask) -> Mask:
    return np.asarray(~fixed.all(axis=-1))


def _grey(colours: Colours, pixels: NDArray[Any], index: int, live: Mask) -> tuple[Floats, Floats]:
    values, brightness = colours.component(pixels, index)
    return extended(values, live), extended(brightness, live)
