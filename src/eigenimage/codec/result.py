"""What `compress` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Compression:
    """A compressed file's size, and its loss as measured on the images that it decodes to.

    Attributes
    ----------
    bytes : int
        Of the whole file.
    ratio : float
        The bytes of the pixels, over those of the file.
    psnr : float
        In dB, over the whole stack. It is infinite if nothing was lost.
    data_range : float
        The peak in that PSNR.
    max_error : float
        The most that any pixel is off by.
    worst_image : int
        The number of the image with the lowest PSNR.
    worst_psnr : float
        That image's PSNR.
    note : str or None
        Why the result is better than was asked, if it is.
    bias : float
        The change in the sum of all pixels, as a share of the sum of their sizes.
    outliers : int
        The pixels that were kept exactly because they lie far outside the rest.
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
