"""What the images have in common: their mean, and any eigenimages that stand far above the rest.

Many images see these, so they are known far better than one image's tiles could tell.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.spectrum import leading
from .boxes import Place
from .local import LocalPatterns
from .tiles import Floats

MOST_EIGENIMAGES = 48
"""A limit on the time, as each is denoised as an image of its own."""
CLEARLY_ABOVE = 3
"""Times the largest eigenvalue that noise would give."""


@dataclass(frozen=True)
class Shared:
    mean: Floats
    eigenimages: Floats
    """(k, h, w). There are none for images so large that they are cut into boxes."""
    local: LocalPatterns | None = None
    """Of what the eigenimages leave."""
    smoothed: bool = False
    """Whether the amounts of those may be averaged with the image before."""

    @cached_property
    def _axes(self) -> Floats:
        return np.linalg.qr(self.eigenimages.reshape(-1, self.mean.size).T).Q

    def removed_from(self, images: Floats, place: Place) -> Floats:
        return self.beside_patterns(images - self.mean[place], place)

    def beside_patterns(self, images: Floats, place: Place) -> Floats:
        if len(self.eigenimages):
            flat = images.reshape(-1, self.mean.size)
            images = images - (flat @ self._axes @ self._axes.T).reshape(images.shape)
        return images - self.local.part_of(images, place, self.smoothed) if self.local else images


def strong_eigenimages(centred: Floats) -> Floats:
    """Eigenimages of centred images (n, h, w), scaled to hold as much noise as one image."""
    if not len(centred):
        return centred
    flat = centred.reshape(len(centred), -1)
    eigenvalues, vectors = leading((flat @ flat.T).astype(np.float64))
    short, long = sorted(flat.shape)
    edge = np.median(eigenvalues[:short]) * (1 + np.sqrt(short / long)) ** 2
    strong = np.sum(eigenvalues > max(CLEARLY_ABOVE * edge, 1e-6 * eigenvalues[0]))
    count = min(strong, MOST_EIGENIMAGES, short // 4)
    return np.tensordot(vectors[:, :count].T.astype(np.float32), centred, 1)
