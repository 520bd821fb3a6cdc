"""What `compress` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Compression:
    """A compressed file's size, and its loss as measured on the images that it decodes to.

    Attributes:
        bytes: the whole file.
        ratio: the bytes of the pixels, over those of the file.
        psnr: in dB, over the whole stack; infinite if nothing was lost.
        data_range: the peak in that PSNR.
        max_error: the most that any pixel is off by.
        worst_image: the number of the image with the lowest PSNR.
        worst_psnr: that image's PSNR.
        note: why the result is better than was asked, if it is.
        bias: the change in the sum of all pixels, as a share of the sum of their sizes.
        outliers: the pixels that were kept exactly because they lie far outside the rest.
    """

    bytes: int
    ratio: float
    psnr: float
    data_range: float
    max_error: float
    worst_image: int
    worst_psnr: float
    note: str | None = None
    bias: float = 0
    outliers: int = 0
