"""What is done to decoded pixels: transparency, palettes, orientation, grey and size."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..core.pixels import to_dtype
from ..core.stack import size_text
from .checks import MOST_VALUES

Pixels: TypeAlias = NDArray[Any]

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

    def apply(self, images: Pixels) -> Pixels:
        """Prepare a block of images, keeping its dtype."""
        if self.grey and images.ndim == 4:
            images = _grey(images)
        if self.resize and self.resize != images.shape[1:3]:
            images = np.stack([_resized(image, self.resize) for image in images])
        return images


def _grey(images: Pixels) -> Pixels:
    channels = images.shape[3]
    weights = (*LUMA, 0)[:channels] if channels in (3, 4) else np.full(channels, 1 / channels)
    exact = np.result_type(images.dtype, np.float32)
    return to_dtype(images @ np.array(weights, exact), images.dtype)


def _resized(image: Pixels, size: tuple[int, int]) -> Pixels:
    from PIL import Image

    if image.ndim == 3:
        return np.stack([_resized(plane, size) for plane in np.moveaxis(image, 2, 0)], axis=2)
    plane = Image.fromarray(image if image.dtype == np.uint8 else image.astype(np.float32))
    # Pillow widens the filter as it shrinks, so fine detail is averaged and not aliased.
    return to_dtype(np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR)), image.dtype)


def without_alpha(frames: Pixels) -> Pixels:
    """Drop the last channel, unless the picture is nowhere else."""
    colour, alpha = frames[..., :-1], frames[..., -1]
    if alpha.size and np.ptp(alpha) and np.all(colour == colour[0, 0, 0]):
        raise ValueError("it is drawn in transparency alone. Flatten it onto a background.")
    return colour[..., 0] if colour.shape[3] == 1 else colour


def grey_if_neutral(frames: Pixels) -> Pixels:
    """Palette formats have no grey mode, so a picture of greys alone counts as grey."""
    return frames[..., 0] if frames.ndim == 4 and np.all(frames == frames[..., :1]) else frames


def upright(frames: Pixels, orientation: int) -> Pixels:
    """Undo an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        frames = frames.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        frames = frames[:, :, ::-1]
    return frames[:, ::-1] if orientation in (3, 4, 7, 8) else frames


def exif_orientation(block: bytes) -> int:
    from PIL import ExifTags, Image

    exif = Image.Exif()
    try:
        exif.load(block)
        return int(exif.get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError):  # Viewers show a picture with broken EXIF as it is stored.
        return 1
