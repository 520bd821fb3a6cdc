"""Everything that was learned from a stack, and its use on a run of images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.stack import Stack
from .boxes import Box, crops
from .clipping import Clipping, find_clipping
from .colour import Colours
from .component import Component
from .planning import Plan, make_plan
from .survey import draw_sample, mean_and_fixed
from .tiles import Floats


@dataclass(frozen=True)
class Denoiser:
    clipping: Clipping | None
    colours: Colours
    plans: list[Plan | None]
    """One for each principal colour, or None where it has no noise."""
    fixed: NDArray[np.bool_]

    @classmethod
    def learn(cls, stack: Stack, sigma: float | None) -> "Denoiser":
        runs, places = draw_sample(stack)
        clipping = find_clipping(runs)
        prepare = clipping.undo if clipping else np.asarray
        mean, fixed = mean_and_fixed(stack, prepare)
        runs = prepare(runs)
        colours = Colours.of(runs)
        live = np.empty(runs.shape[:4], np.float32)
        live[:] = ~crops(fixed[None], places).all(axis=-1)
        plans = [
            make_plan(
                Component(*sampled, *averaged, live, places, stack.shape[0]),
                sigma and sigma / colours.unit,
            )
            for sampled, averaged in zip(colours.split(runs), colours.split(mean), strict=True)
        ]
        return cls(clipping, colours, plans, fixed)

    def clean(self, images: NDArray[Any], frames: slice, box: Box) -> Floats:
        """Denoise a box of some frames of `images`, (n, h, w, c). The other frames lend context."""
        pixels = images[:, *box.padded]
        wanted = frames, *box.inside
        values = self.clipping.undo(pixels) if self.clipping else pixels
        noise = [
            (plan.noise_in(*component, box.padded) if plan else np.zeros_like(component[0]))[wanted]
            for plan, component in zip(self.plans, self.colours.split(values), strict=True)
        ]
        clean = values[wanted] - self.colours.merge(noise)
        if self.clipping:
            np.clip(clean, self.clipping.low, self.clipping.high, out=clean)
        np.copyto(clean, pixels[wanted], where=self.fixed[box.place])
        return clean
