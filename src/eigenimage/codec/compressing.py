"""`compress`, and the checks on what it is given."""

import math
from typing import Any

from ..core.blocks import loaded_if_small, on_host
from ..core.conversion import as_stack
from ..core.quality import fixed_range
from ..core.sizes import size_text
from ..core.stack import Stack
from ..core.threads import single_blas_thread
from ..io.atomic import check_output
from ..io.paths import StrPath
from ..io.writing import names_a_stack
from . import header
from .result import Compression
from .survey import survey_of


def compress(
    images: Any,
    path: StrPath,
    *,
    psnr: float | None = None,
    max_error: float | None = None,
    ratio: float | None = None,
    noise_fraction: float | None = None,
    data_range: float | None = None,
    overwrite: bool = False,
) -> Compression:
    """Write a stack as a compressed file, with its metadata.

    Give exactly one of `psnr`, `max_error`, `ratio` and `noise_fraction`.

    Parameters
    ----------
    images : stack of shape (n, h, w) or (n, h, w, c)
        An array, or a lazy stack, which is streamed.
    path : path
        The file to write, by custom ending in .eig.
    psnr : float, optional
        The decibels that the decoded stack must reach, with at most 0.1 to spare.
    max_error : float, optional
        The most that any pixel may be off by. 0 loses nothing.
    ratio : float, optional
        How many times smaller than its pixels the file must be, with at most 2 % to spare.
    noise_fraction : float, optional
        The error's largest standard deviation at any brightness, as a fraction of the stack's own
        noise there. 0.5 suits an archive.
    data_range : float, optional
        The peak in the PSNR. By default it is 255 for 8-bit images, and else the stack's range.
    overwrite : bool, default=False
        Replace an existing file. An input is never replaced.

    Returns
    -------
    Compression
        The file's size, and its loss as measured on the decoded images.

    References
    ----------
    The format is specified in docs/formats/compressed.md.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import compress
    >>> result = compress(load_digits().images.astype("uint8"), "digits.eig", max_error=1)
    >>> result.max_error <= 1 < result.ratio
    True
    """
    _check_request(
        psnr=psnr,
        max_error=max_error,
        ratio=ratio,
        noise_fraction=noise_fraction,
        data_range=data_range,
    )
    stack = as_stack(images)
    _check_stack(stack)
    if names_a_stack(path):
        raise ValueError(
            f"{path} would be in eigenimage's own format, not that one. End it in .eig."
        )
    check_output(path, overwrite=overwrite, inputs=stack.metadata.files)
    from . import goals
    from .writing import Writer

    with single_blas_thread():
        survey = survey_of(on_host(loaded_if_small(stack)), is_lossy=max_error != 0)
        peak = data_range or fixed_range(survey.dtype) or survey.span
        writer = Writer(survey, path, overwrite, float(peak))
        if psnr is not None:
            return goals.to_psnr(writer, float(psnr))
        if ratio is not None:
            return goals.to_ratio(writer, float(ratio))
        if noise_fraction is not None:
            return goals.to_noise_fraction(writer, float(noise_fraction))
        return goals.to_max_error(writer, float(max_error or 0))


def _check_request(data_range: float | None, **asked: float | None) -> None:
    given = {name: value for name, value in asked.items() if value is not None}
    if len(given) != 1:
        several = f", not {' and '.join(given)}" if given else ""
        raise ValueError(
            "State the loss: give exactly one of --noise-fraction, --psnr, --max-error and "
            f"--ratio (noise_fraction=, psnr=, max_error=, ratio=){several}. A max error of 0 "
            "loses nothing."
        )
    for name, value in {**given, "data_range": data_range}.items():
        least = {"max_error": 0, "ratio": 1}.get(name)
        if value is not None and not ((least or 0) < value < math.inf or value == least):
            bound = "above 0" if least is None else f"of {least} or more"
            raise ValueError(f"{name} must be a finite number {bound}, but it is {value}.")


def _check_stack(stack: Stack) -> None:
    image = stack.shape[1:]
    if not header.fits(image):
        raise ValueError(
            f"Images of {size_text(image)} are too large to compress: the limits are "
            f"{header.LARGEST_IMAGE:,} values an image, and {header.LONGEST_ROW:,} a row or "
            "column. Split them."
        )
    if stack.dtype.itemsize > 8:
        raise ValueError(f"A compressed file cannot hold {stack.dtype}. Convert it to float64.")
