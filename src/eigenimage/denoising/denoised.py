"""The denoised stack, computed as it is read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.arrays import to_host
from ..core.blocks import on_host
from ..core.conversion import as_images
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
from .planning import DEPTH
from .series import Interleaved, series_grid, split
from .survey import with_channels

RUN_PIXELS = 2**18
RUN_BYTES = 2**24
"""One thread denoises a run of about so many pixels. A deep one may grow to these bytes."""
BOX_THREADS = 4
"""More would hold more boxes than the memory budget allows."""
WORKING_BYTES = 40
"""For each pixel of a box that is being denoised."""
COARSE_SIGMA = 4
"""A result is often ten times as clean as its input. Below this, rounding's 0.29 would show."""
PICTURE_RANGE = 128
"""Images of 8 bits that span so many levels are taken for pictures."""


@overload
def denoise(
    images: Any,
    *,
    sigma: float | None = ...,
    frames: int = ...,
    dtype: DTypeLike | None = ...,
    lazy: Literal[False] = ...,
) -> NDArray[Any]: ...
@overload
def denoise(
    images: Any,
    *,
    sigma: float | None = ...,
    frames: int = ...,
    dtype: DTypeLike | None = ...,
    lazy: Literal[True],
) -> Denoised: ...
def denoise(
    images: Any,
    *,
    sigma: float | None = None,
    frames: int = DEPTH,
    dtype: DTypeLike | None = None,
    lazy: bool = False,
) -> NDArray[Any] | Denoised:
    """Take the noise out of a stack, measuring it and making every choice from the images.

    Parameters
    ----------
    images : stack of shape (n, h, w) or (n, h, w, c)
        An array or a lazy stack.
    sigma : float, optional
        Assume white noise of this standard deviation, in place of measuring it.
    frames : int, default=4
        The most consecutive images to denoise together. With 1, none lends to the next.
    dtype : dtype, optional
        Of the result. By default it is that of the images, or a float where whole numbers would be
        too coarse. Integers are rounded and clipped.
    lazy : bool, default=False
        Give a stack that denoises images as they are read, for `write_stack`. Its ``choices`` say
        what was found and chosen.

    Returns
    -------
    ndarray or Stack, shaped like `images`

    References
    ----------
    The method, and what it assumes of the noise, are in docs/denoising.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import denoise
    >>> y, x = np.ogrid[:48, :48]
    >>> clean = np.array([50 * np.sin((x + shift) / 5) * np.cos(y / 7) for shift in range(30)])
    >>> noisy = np.random.default_rng(0).normal(clean, 20)
    >>> bool(np.std(denoise(noisy) - clean) < 5)
    True
    """
    stack = as_images(images)
    if sigma is not None and not (isinstance(sigma, Real) and 0 <= float(sigma) < math.inf):
        raise ValueError(f"sigma must be a finite number, 0 or more, not {sigma!r}.")
    if not (isinstance(frames, Integral) and frames >= 1):
        raise ValueError(f"frames must be a whole number from 1 up, not {frames!r}.")
    if dtype is not None and np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"dtype must hold real numbers, which {np.dtype(dtype)} does not.")
    stack = on_host(stack)
    with single_blas_thread():
        learned = [
            _learn(each, sigma and float(sigma), min(frames, DEPTH)) for each in split(stack)
        ]
    denoisers = tuple(each.denoiser for each in learned)
    if dtype is None:
        dtype = images.dtype if isinstance(images, np.ndarray) else stack.dtype  # in its byte order
        if any(_rounding_spoils(each, stack.dtype) for each in denoisers):
            dtype = np.result_type(stack.dtype, np.float32)
    sources = [each.source(dtype, len(learned)) for each in learned]
    source = Interleaved(sources, series_grid(stack)) if len(sources) > 1 else sources[0]
    result = Denoised(source, stack.metadata, stack.executor, denoisers)
    return result if lazy else as_given(np.asarray(result, dtype), stack)


class _Learned(NamedTuple):
    denoiser: Denoiser
    whole: Stack
    gapped: Stack | None
    """The series as it was given, if it has missing pixels."""

    def source(self, dtype: DTypeLike, series: int) -> Source:
        clean = _Denoising(self.whole.source, self.denoiser, dtype, RUN_BYTES // series)
        return clean if self.gapped is None else Restored(clean, self.gapped)


def _learn(stack: Stack, sigma: float | None, frames: int) -> _Learned:
    try:
        return _Learned(Denoiser.learn(whole := complete(stack), sigma, frames), whole, None)
    except MissingPixelsError:
        return _Learned(Denoiser.learn(whole := without_gaps(stack), sigma, frames), whole, stack)


def _rounding_spoils(denoiser: Denoiser, dtype: np.dtype[Any]) -> bool:
    """A third of a photon would become none. A picture that fills its 8 bits loses nothing seen."""
    is_picture = dtype == np.uint8 and denoiser.colours.unit >= PICTURE_RANGE
    return dtype.kind in "iu" and denoiser.least_sigma < COARSE_SIGMA and not is_picture


@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Stack):
    """A stack whose images are denoised as they are read."""

    denoisers: tuple[Denoiser, ...] = ()
    """One for each series: each depth and position of a hyperstack."""

    @property
    def choices(self) -> list[Choices]:
        """What was found and chosen, for each channel or principal colour of each series."""
        return [Choices.of(plan, d.colours.unit) for d in self.denoisers for plan in d.plans]

    @property
    def is_clipped(self) -> bool:
        """Whether the noise was found cut off at black or white, and allowed for."""
        return any(each.clipping is not None and any(each.plans) for each in self.denoisers)


class _Denoising(Derived):
    def __init__(self, source: Source, denoiser: Denoiser, dtype: DTypeLike, room: int) -> None:
        super().__init__(source.shape, dtype, source)
        self.denoiser = denoiser
        self._depth = max((plan.depth for plan in denoiser.plans if plan), default=0)
        self._run, self.most_threads = _pace(self, self._depth, room)
        self.chunk = self._run if self._depth > 1 else 1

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
        margin = self._depth - 1
        _, wide, frames = padded(span, margin, self.shape[0])
        pixels = with_channels(to_host(self.inputs[0].read(wide)))

        def fill(box: Box) -> None:
            clean = self.denoiser.clean(pixels, frames, box)
            images[:, *box.place] = to_dtype(clean, self.dtype)

        map_threads(fill, boxes(*self.shape[1:3]), BOX_THREADS)


def _pace(result: Derived, depth: int, room: int) -> tuple[int, int]:
    """How many images to denoise at once, and how many such runs memory allows side by side."""
    box = min(result.shape[1], WIDEST) * min(result.shape[2], WIDEST)
    itemsize = max(result.dtype.itemsize, result.inputs[0].dtype.itemsize)
    frame_bytes = math.prod(result.shape[1:]) * itemsize
    run = images_in(RUN_PIXELS, result.shape)
    if depth > 1:  # Deep tiles reach into other runs, which would be most of a short run's work.
        run = max(run, 2, min(32, 4 * RUN_PIXELS // box, room // frame_bytes))
    held = (run + depth) * (frame_bytes + WORKING_BYTES * box)
    return run, max(1, THREAD_BUDGET // held)
