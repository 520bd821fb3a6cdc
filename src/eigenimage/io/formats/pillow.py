"""GIF, BMP and WebP; also CMYK JPEG and animated PNG."""

import io

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from ...core.pixels import Pixels
from ..checks import check_loadable
from ..pixels import grey_if_neutral, upright, without_alpha


def decode(data: bytes) -> Pixels:
    try:
        picture = Image.open(io.BytesIO(data), formats=["GIF", "BMP", "WEBP", "JPEG", "PNG"])
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from error
    except UnidentifiedImageError as error:
        raise ValueError("its header is damaged.") from error
    if picture.mode.startswith("I"):
        raise ValueError("it is a 16-bit animation. Save it as a TIFF.")
    indexed = picture.mode in ("1", "L", "P")
    count = getattr(picture, "n_frames", 1)
    check_loadable(count * picture.height * picture.width * 4)
    mode = "L" if picture.mode in ("1", "L") and count == 1 else "RGBA"
    frames = np.stack(
        [np.asarray(frame.convert(mode)) for frame in ImageSequence.Iterator(picture)]
    )
    if mode == "RGBA":
        frames = grey_if_neutral(without_alpha(frames)) if indexed else without_alpha(frames)
    return upright(frames, picture.getexif().get(ExifTags.Base.Orientation, 1))


def declares_grey(head: bytes) -> bool:
    return False


def encode(image: Pixels, suffix: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, suffix[1:], lossless=True)
    return buffer.getvalue()
