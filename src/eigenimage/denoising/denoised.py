"""The denoised stack, computed as it is read."""

import math
from numbers import Real
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.arrays import to_host
from ..core.blocks import on_host
from ..core.door import as_images
from ..core.missing import MissingPixelsError, Restored, as_given, complete
from ..core.pixels import to_dtype
from ..core.sizes import THREAD_BUDGET, images_in, spans
from ..core.sources import Derived, Source
from ..core.stack import Stack
from ..core.threads import map_threads, single_blas_thread
from .boxes import WIDEST, Box, boxes, padded
from .choices import Choices
from .denoiser import Denoiser
from .gaps import without_gaps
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
            Missing pixels come back as they were.
        lazy: return a stack that denoises images as they are read, for `write_stack`. Its
            `choices` say what was found and chosen.
    """
    stack = as_images(images)
    if sigma is not None and not (isinstance(sigma, Real) and 0 <= float(sigma) < math.inf):
        raise ValueError(f"sigma must be a finite number, 0 or more, not {sigma!r}.")
    own = images.dtype if isinstance(images, np.ndarray) else stack.dtype  # in its byte order
    dtype = own if dtype is None else np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"dtype must hold real numbers, which {dtype} does not.")
    stack, level = on_host(stack), sigma and float(sigma)
    with single_blas_thread():
        try:
            source: Source = _learned(complete(stack), level, dtype)
        except MissingPixelsError:
            source = Restored(_learned(without_gaps(stack), level, dtype), stack)
    result = Denoised(source, stack.metadata, stack.executor)
    return result if lazy else as_given(np.asarray(result, dtype), stack)


def _learned(stack: Stack, sigma: float | None, dtype: np.dtype[Any]) -> "_Denoising":
    return _Denoising(stack.source, Denoiser.learn(stack, sigma), dtype)


class Denoised(Stack):
    """A stack whose images are denoised as they are read."""

    @property
    def choices(self) -> list[Choices]:
        """What was found and chosen, for each principal colour; one entry if grey."""
        return self._denoising.choices

    @property
    def is_clipped(self) -> bool:
        """Whether the noise was found cut off at black or white, and allowed for."""
        return self._denoising.denoiser.clipping is not None and any(self._denoising.denoiser.plans)

    @property
    def _denoising(self) -> "_Denoising":
        source = self.source
        return cast(_Denoising, source.inputs[0] if isinstance(source, Restored) else source)


class _Denoising(Derived):
    def __init__(self, source: Source, denoiser: Denoiser, dtype: DTypeLike) -> None:
        super().__init__(source.shape, dtype, source)
        self.denoiser = denoiser
        self.choices = [Choices.of(plan, denoiser.colours.unit) for plan in denoiser.plans]
        self._depth = max(choice.frames for choice in self.choices)
        self._run, self.most_threads = _pace(self, self._depth)
        self.chunk = self._run if self._depth > 1 else 1
        # Rounding to the nearest integer would turn a third of a photon into none at all.
        is_dim = np.abs(denoiser.colours.centre).max() < 8 and self.choices[0].sigma < 4
        self._dithers = self.dtype.kind in "iu" and is_dim

    block_size, blocks = Source.block_size, Source.blocks

    def reach(self, span: slice) -> slice:
        return padded(self._whole_runs(span), self._depth, self.shape[0])[1]

    def read(self, span: slice) -> NDArray[Any]:
        if not self._depth:
            return to_dtype(to_host(self.inputs[0].read(span)), self.dtype).copy()
        whole = self._whole_runs(span)
        images = np.empty((whole.stop - whole.start, *self.shape[1:]), self.dtype)

        def fill(run: slice) -> None:
            self._fill(with_channels(images[run]), whole.start + run.start)

        with single_blas_thread():
            map_threads(fill, spans(len(images), self._run), self.most_threads)
        return images[span.start - whole.start : span.stop - whole.start]

    def _whole_runs(self, span: slice) -> slice:
        stop = min(span.stop + -span.stop % self.chunk, self.shape[0])
        return slice(span.start - span.start % self.chunk, stop)

    def _fill(self, images: NDArray[Any], start: int) -> None:
        span = slice(start, start + len(images))
        margin = max(self._depth // 2, self._depth - len(images))
        _, wide, frames = padded(span, margin, self.shape[0])
        pixels = with_channels(to_host(self.inputs[0].read(wide)))

        def fill(box: Box) -> None:
            clean = self.denoiser.clean(pixels, frames, box)
            if self._dithers:
                clean += _dither(span, *box.place)
            images[:, *box.place] = to_dtype(clean, self.dtype)

        map_threads(fill, boxes(*self.shape[1:3]), BOX_THREADS)


def _pace(result: Derived, depth: int) -> tuple[int, int]:
    """How many images to denoise at once, and how many such runs memory allows side by side."""
    box = min(result.shape[1], WIDEST) * min(result.shape[2], WIDEST)
    itemsize = max(result.dtype.itemsize, result.inputs[0].dtype.itemsize)
    frame_bytes = math.prod(result.shape[1:]) * itemsize
    run = images_in(RUN_PIXELS, result.shape)
    if depth > 1:  # Deep tiles reach into other runs, which would be most of a short run's work.
        run = max(run, 2, min(32, 4 * RUN_PIXELS // box, RUN_BYTES // frame_bytes))
    held = (run + depth) * (frame_bytes + WORKING_BYTES * box)
    return run, max(1, THREAD_BUDGET // held)


def _dither(*place: slice) -> Floats:
    """Offsets within ±½ that are evenly spread over any few neighbouring pixels and frames."""
    frames, rows, columns = np.ogrid[place]
    return 0.999 * ((0.618034 * frames + 0.754878 * rows + 0.569840 * columns)[..., None] % 1 - 0.5)
