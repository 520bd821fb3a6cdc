"""A stack's missing pixels, whether NaN, fill values or masked, as each kind of job needs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import Array, Floats, float_dtype, moved_to, to_host
from .gaps import Gaps, gaps_in, inpainted, inpainted_about, looks_complete, may_have_gaps
from .pixels import Pixels, to_dtype
from .sources import Derived, Source
from .stack import Stack

type Filler = Callable[[Pixels, Gaps], Pixels]
"""Gives a block with values in its gaps."""


class MissingPixelsError(ValueError):
    """Work that needs every pixel met a gap. Its caller may then go the longer way round."""


class Gapped(Derived):
    """A stack's images as they are stored, which can also be read together with their gaps."""

    def __init__(self, stack: Stack) -> None:
        mask = stack.metadata.missing
        super().__init__(stack.shape, stack.dtype, stack.source, *([mask] if mask else []))
        self._names = stack.metadata.names

    def read(self, span: slice) -> Array:
        return self.inputs[0].read(span)

    def read_with_gaps(self, span: slice) -> tuple[Array, Gaps | None]:
        block = self.inputs[0].read(span)
        return block, find_gaps(block, span, self._names, self.masked(span))

    def masked(self, span: slice) -> Gaps | None:
        """What the stack's mask hides, the same in every channel."""
        if len(self.inputs) == 1:
            return None
        mask = to_host(self.inputs[1].read(span))
        return np.broadcast_to(mask.T, (len(mask), *self.shape[1:])[::-1]).T

    def read_filled(
        self, span: slice, filler: Filler, always: Gaps | None, dtype: DTypeLike | None = None
    ) -> tuple[Array, Gaps | None]:
        """The images, untouched if they have no gaps, and otherwise filled in floats or `dtype`."""
        block, gaps = self.read_with_gaps(span)
        if always is not None:
            gaps = np.broadcast_to(always if gaps is None else gaps | always, block.shape)
        if gaps is None:
            return block, None
        values = filler(to_host(block), gaps).astype(dtype or float_dtype(block), copy=False)
        return moved_to(values, block), gaps


def find_gaps(
    block: Array, span: slice, names: Sequence[str] | None, masked: Gaps | None = None
) -> Gaps | None:
    """The gaps of the images at `span`. Infinity outside them is an error that names the image."""
    if looks_complete(block):
        return masked
    gaps = gaps_in(block)
    infinite = np.isinf(to_host(block)) & (True if masked is None else ~masked)
    if infinite.any():
        image = _called(span.start + int(np.argwhere(infinite)[0, 0]), names)
        raise ValueError(f"{image} holds infinity. Mend or mask those pixels.")
    return gaps if masked is None else masked if gaps is None else gaps | masked


def _called(index: int, names: Sequence[str] | None) -> str:
    return f"Image {index}" + (f" ({names[index]})" if names else "")


class _Filled(Gapped):
    def __init__(self, stack: Stack, filler: Filler, dtype: np.dtype[Any], always: Gaps | None):
        super().__init__(stack)
        self.dtype, self._filler, self._always = dtype, filler, always
        self.is_resident = stack.source.is_resident and len(self.inputs) == 1 and always is None

    def read(self, span: slice) -> Array:
        return self.read_filled(span, self._filler, self._always, self.dtype)[0]


def filled(
    stack: Stack, filler: Filler, always: Gaps | None = None, dtype: np.dtype[Any] | None = None
) -> Stack:
    """The images with no pixel missing, by default as floats. Those of `always` count as gaps."""
    if stack.metadata.missing is None and always is None and not may_have_gaps(stack.dtype):
        return stack
    source = _Filled(stack, filler, float_dtype(stack) if dtype is None else dtype, always)
    return Stack(source, replace(stack.metadata, missing=None), stack.executor)


def complete(stack: Stack) -> Stack:
    """The same images, of which reading raises `MissingPixelsError` at any gap."""
    return filled(stack, _refuse, dtype=stack.dtype)


def with_nan(stack: Stack) -> Stack:
    """The images with NaN for every missing pixel."""
    return filled(stack, _mark)


def read_with_nan(stack: Stack) -> NDArray[Any]:
    """All the images at once: in their own dtype, unless a mask has to be shown as NaN."""
    return with_nan(stack)[:] if stack.metadata.missing else stack[:]


def smoothly_filled(
    stack: Stack, mean: Floats | None = None, whole: bool = False, still: Gaps | bool = False
) -> Stack:
    """In their own dtype, with gaps inpainted about the `mean`. `still` ones get just that."""
    return filled(stack, partial(_inpaint, mean, whole, still), dtype=stack.dtype)


class _Present(Gapped):
    def read(self, span: slice) -> Array:
        block, gaps = self.read_with_gaps(span)
        if gaps is not None and (blank := gaps.reshape(len(gaps), -1).all(axis=1)).any():
            image = _called(span.start + int(blank.argmax()), self._names)
            raise ValueError(f"{image} is missing altogether: all NaN or masked. Leave it out.")
        return block


def all_present(stack: Stack) -> Stack:
    """The same images, of which reading names any that has no valid pixel at all."""
    is_whole = stack.metadata.missing is None and not may_have_gaps(stack.dtype)
    return stack if is_whole else replace(stack, source=_Present(stack))


class Restored(Derived):
    """Images computed from a stack, with its missing pixels handed back as they were."""

    def __init__(self, result: Source, original: Stack) -> None:
        super().__init__(result.shape, result.dtype, result, Gapped(original))

    def read(self, span: slice) -> Pixels:
        result, original = self.inputs
        images = to_host(result.read(span))
        block, gaps = cast(Gapped, original).read_with_gaps(span)
        if gaps is not None:
            values = to_host(block)[gaps]
            if self.dtype.kind != "f" and np.isnan(values).any():
                raise ValueError(f"The images hold NaN, which {self.dtype} cannot. Ask for floats.")
            images[gaps] = values if values.dtype == self.dtype else to_dtype(values, self.dtype)
        return images


def as_given(images: Pixels, stack: Stack) -> Pixels:
    """The images as a masked array, if that is what the stack was made from."""
    mask = stack.metadata.missing
    if mask is None or not stack.metadata.is_masked_array:
        return images
    return np.ma.masked_array(images, Stack(mask)[:])


def _refuse(block: Pixels, gaps: Gaps) -> Pixels:
    raise MissingPixelsError("These values must all be there, but some are NaN or masked.")


def _mark(block: Pixels, gaps: Gaps) -> Pixels:
    return np.where(gaps, np.nan, block.astype(float_dtype(block), copy=False))


def _inpaint(
    mean: Floats | None, whole: bool, still: Gaps | bool, block: Pixels, gaps: Gaps
) -> Pixels:
    guess = inpainted(block, gaps) if mean is None else inpainted_about(mean, still, block, gaps)
    return with_guess(block, gaps, guess, whole)


def with_guess(block: Pixels, gaps: Gaps, guess: Pixels, whole: bool) -> Pixels:
    """The block with the guess in its gaps, in its own dtype, and rounded if it is `whole`."""
    return np.where(gaps, to_dtype(np.rint(guess) if whole else guess, block.dtype), block)
