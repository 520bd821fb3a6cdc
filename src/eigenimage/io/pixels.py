"""What is done to decoded pixels: transparency, palettes and orientation."""

import numpy as np

from ..core.pixels import Pixels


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
    except SyntaxError, ValueError:  # Viewers show a picture with broken EXIF as it is stored.
        return 1
