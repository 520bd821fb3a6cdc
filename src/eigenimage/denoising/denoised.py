"""The denoised stack, computed as it is read."""

import math
from numbers import Real
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.arrays import numpy_dtype, to_host
from ..core.blocks import THREAD_BUDGET, collect
from ..core.pixels import to_dtype
from ..core.stack import Stack, as_stack, images_in, read_finite, spans
from ..core.threads import map_threads, single_blas_thread
from ..io.lazy import LazyStack, annotations
from .boxes import WIDEST, Box, boxes, padded
from .choices import Choices
from .denoiser import Denoiser
from .survey import with_channels
from .tiles import Floats

RUN_PIXELS = 2**18
RUN_BYTES = 2**24
BOX_THREADS = 4
WORKING_BYTES = 40
"""For each pixel of a box that is being denoised."""


@overload
def denoise(
    images: Any,
    *,
    sigma: float | None = ...,
    dtype: DTypeLike | None = ...,
    lazy: Literal[False] = ...,
) -> NDArray[Any]: ...
@overload
def denoise(
    images: Any, *, sigma: float | None = ..., dtype: DTypeLike | None = ..., lazy: Literal[True]
) -> "Denoised": ...
def denoise(
    images: Any, *, sigma: float | None = None, dtype: DTypeLike | None = None, lazy: bool = False
) -> "NDArray[Any] | Denoised":
    """Take the noise out of a stack, measuring it and making every choice from the images.

    Args:
        images: an array or a lazy stack, shaped (n, h, w) or (n, h, w, c).
        sigma: assume white noise of this standard deviation, in place of measuring it.
        dtype: of the result; by default that of the images. Integers are rounded and clipped.
        lazy: return a stack that denoises images as they are read, for `write_stack`. Its
            `choices` say what was found and chosen.
    """
    stack = as_stack(images)
    if sigma is not None and not (isinstance(sigma, Real) and 0 <= float(sigma) < math.inf):
        raise ValueError(f"sigma must be a finite number, 0 or more, not {sigma!r}.")
    dtype = numpy_dtype(stack) if dtype is None else np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"dtype must hold real numbers, which {dtype} does not.")
    with single_blas_thread():
        result = Denoised(stack, Denoiser.learn(stack, sigma and float(sigma)), dtype)
    return result if lazy else np.asarray(collect(result), dtype)


class Denoised(LazyStack):
    """A stack whose images are denoised as they are read.

    Attributes:
        choices: what was found and chosen, for each principal colour; one entry if grey.
        is_clipped: whether the noise was found cut off at black or white, and allowed for.
    """

    def __init__(self, source: Stack, denoiser: Denoiser, dtype: DTypeLike) -> None:
        super().__init__(source.shape, dtype, **annotations(source))
        self.source, self._denoiser = source, denoiser
        self.choices = [Choices.of(plan, denoiser.colours.unit) for plan in denoiser.plans]
        self.is_clipped = denoiser.clipping is not None and any(denoiser.plans)
        self._depth = max(choice.frames for choice in self.choices)
        self._run, self.most_threads = _pace(self, self._depth)
        self.chunk = self._run if self._depth > 1 else 1
        # Rounding to the nearest integer would turn a third of a photon into none at all.
        is_dim = np.abs(denoiser.colours.centre).max() < 8 and self.choices[0].sigma < 4
        self._dithers = self.dtype.kind in "iu" and is_dim

    def read(self, start: int, stop: int) -> NDArray[Any]:
        if not self._depth:
            images = to_host(read_finite(self.source, slice(start, stop)))
            return to_dtype(images, self.dtype).copy()
        first, last = start - start % self.chunk, min(stop + -stop % self.chunk, len(self))
        images = np.empty((last - first, *self.shape[1:]), self.dtype)

        def fill(run: slice) -> None:
            self._fill(with_channels(images[run]), first + run.start)

        with single_blas_thread():
            map_threads(fill, spans(len(images), self._run), self.most_threads)
        return images[start - first : stop - first]

    def _fill(self, images: NDArray[Any], start: int) -> None:
        span = slice(start, start + len(images))
        margin = max(self._depth // 2, self._depth - len(images))
        _, wide, frames = padded(span, margin, len(self))
        pixels = with_channels(read_finite(self.source, wide))

        def fill(box: Box) -> None:
            clean = self._denoiser.clean(pixels, frames, box)
            if self._dithers:
                clean += _dither(span, *box.place)
            images[:, *box.place] = to_dtype(clean, self.dtype)

        map_threads(fill, boxes(*self.shape[1:3]), BOX_THREADS)


def _pace(stack: Denoised, depth: int) -> tuple[int, int]:
    """How many images to denoise at once, and how many such runs memory allows side by side."""
    box = min(stack.shape[1], WIDEST) * min(stack.shape[2], WIDEST)
    itemsize = max(stack.dtype.itemsize, numpy_dtype(stack.source).itemsize)
    frame_bytes = math.prod(stack.shape[1:]) * itemsize
    run = images_in(RUN_PIXELS, stack.shape)
    if depth > 1:  # Deep tiles reach into other runs, which would be most of a short run's work.
        run = max(run, 2, min(32, 4 * RUN_PIXELS // box, RUN_BYTES // frame_bytes))
    held = (run + depth) * (frame_bytes + WORKING_BYTES * box)
    return run, max(1, THREAD_BUDGET // held)


def _dither(*place: slice) -> Floats:
    """Offsets within ±½ that are evenly spread over any few neighbouring pixels and frames."""
    frames, rows, columns = np.ogrid[place]
    return 0.999 * ((0.618034 * frames + 0.754878 * rows + 0.569840 * columns)[..., None] % 1 - 0.5)
