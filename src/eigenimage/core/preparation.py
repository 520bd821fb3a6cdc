"""Turning images grey, and resizing them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .gaps import gaps_in
from .pixels import Pixels, to_dtype
from .sizes import MOST_VALUES, size_text

LUMA = (0.299, 0.587, 0.114)
"""The weights of red, green and blue in grey (ITU-R BT.601)."""


@dataclass(frozen=True)
class Preparation:
    """How images are made uniform as they are read. Models and galleries remember it."""

    resize: tuple[int, int] | None = None
    """The new height and width."""
    grey: bool = False

    def __post_init__(self) -> None:
        if self.resize is None:
            return
        size = np.asarray(self.resize)
        if size.shape != (2,) or size.dtype.kind not in "iu" or size.min() < 1:
            raise ValueError(f"resize takes a height and a width, not {self.resize!r}.")
        if size.prod(dtype=float) > MOST_VALUES:
            raise ValueError(f"{size_text(size)} is past the limit of {MOST_VALUES:,} pixels.")
        object.__setattr__(self, "resize", tuple(size.tolist()))

    def shape_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that a stack has once it is prepared."""
        return (shape[0], *(self.resize or shape[1:3]), *(() if self.grey else shape[3:]))

    def apply(self, images: Pixels, may_be_rgb: bool = True) -> Pixels:
        """Prepare a block of images, keeping its dtype. What a gap touches becomes a gap."""
        if self.shape_of(images.shape) == images.shape:
            return images
        if (gaps := gaps_in(images)) is None:
            return self._apply(images, may_be_rgb)
        prepared = self._apply(np.where(gaps, images.dtype.type(0), images), may_be_rgb)
        return np.where(self.touched_by(gaps), images[gaps][0], prepared)

    def touched_by(self, gaps: Any) -> Pixels:
        """The prepared pixels to which any of these adds."""
        return self._apply(np.asarray(gaps, np.float32), may_be_rgb=False) > 0

    def _apply(self, images: Pixels, may_be_rgb: bool) -> Pixels:
        if self.grey and images.ndim == 4:
            images = _grey(images, may_be_rgb)
        if self.resize and self.resize != images.shape[1:3]:
            images = np.stack([_resized(image, self.resize) for image in images])
        return images


def _grey(images: Pixels, may_be_rgb: bool) -> Pixels:
    channels = images.shape[3]
    is_colour = may_be_rgb and channels in (3, 4)
    weights = (*LUMA, 0)[:channels] if is_colour else np.full(channels, 1 / channels)
    exact = np.result_type(images.dtype, np.float32)
    return to_dtype(images @ np.array(weights, exact), images.dtype)


def _resized(image: Pixels, size: tuple[int, int]) -> Pixels:
    from PIL import Image

    if image.ndim == 3:
        return np.stack([_resized(plane, size) for plane in np.moveaxis(image, 2, 0)], axis=2)
    # Pillow has only float32, in which the detail of wider types survives only about zero.
    offset = 0 if np.can_cast(image.dtype, np.float32) else np.median(image)
    plane = Image.fromarray(
        image if image.dtype == np.uint8 else (image - offset).astype(np.float32)
    )
    # Pillow widens the filter as it shrinks, so fine detail is averaged and not aliased.
    resized = np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR))
    return to_dtype(resized + offset if offset else resized, image.dtype)
