"""What a stack of images is, and how a run of its images is read."""

import math
from collections.abc import Iterable
from typing import Any, Protocol, cast

import numpy as np

from .arrays import Array, is_dask, is_device_array, namespace, numpy_dtype, to_host

MOST_CHANNELS = 16


class Stack(Protocol):
    """Images shaped (n, h, w), or (n, h, w, c) in colour, in memory or not.

    A stack may also have `names`, which errors quote; `chunk`, the number of images that it
    prefers to give at once; and `most_threads`, if reading it takes much memory.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: Any, /) -> Array: ...


def size_text(shape: Iterable[int]) -> str:
    return " × ".join(map(str, shape))


def is_resident(stack: Stack) -> bool:
    return isinstance(stack, np.ndarray) or is_device_array(stack)


def as_stack(images: Any) -> Stack:
    """Check that these are same-size images of real numbers, without loading any."""
    images = as_indexable(images)
    shape = tuple(images.shape)
    if len(shape) not in (3, 4):
        advice = " For a single image, pass image[None]." if len(shape) == 2 else ""
        raise ValueError(
            f"Expected a stack shaped (n, h, w) or (n, h, w, channels), got {shape}.{advice}"
        )
    if 0 in shape:
        raise ValueError(f"The stack is empty: its shape is {shape}.")
    if len(shape) == 4 and shape[3] > MOST_CHANNELS:
        raise ValueError(
            f"A stack shaped {shape} would have {shape[3]} channels, and the limit is "
            f"{MOST_CHANNELS}. Channels go last: (n, h, w, channels)."
        )
    if numpy_dtype(images).kind not in "biuf":
        raise ValueError(f"Pixels must be real numbers, not {images.dtype}.")
    return cast(Stack, images)


def as_indexable(images: Any) -> Any:
    """Leave arrays and lazy stacks as they are, and turn lists of images into an array."""
    if isinstance(images, str | bytes) or hasattr(images, "__fspath__"):
        raise TypeError(f"Expected images, got a path. Open it with read_stack({str(images)!r}).")
    if hasattr(images, "filled") and np.ma.is_masked(images):
        raise ValueError("Masked pixels have no value to work with. Pass images.filled(value).")
    if is_dask(images):
        from .cluster import whole_images

        return whole_images(images)
    if isinstance(images, list | tuple):
        shapes = [np.shape(image) for image in images]
        for index, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise ValueError(
                    f"Image {index} is {size_text(shape)}, but those before it are "
                    f"{size_text(shapes[0])}. All images must have one size."
                )
    lazy = all(hasattr(images, name) for name in ("shape", "dtype", "__getitem__"))
    if isinstance(images, np.ndarray) or not lazy:
        return np.asarray(images)
    return images.detach() if getattr(images, "requires_grad", False) else images


def read(stack: Stack, span: slice) -> Array:
    """These images as an array, on the stack's device if it has one."""
    block = stack[span, ...] if is_device_array(stack) else stack[span]
    return block if is_device_array(block) else np.asarray(block)


def read_finite(stack: Stack, span: slice, first: int = 0) -> Array:
    """Read images and name any that holds NaN or infinity; `first` is the stack's own offset."""
    block = read(stack, span)
    xp = namespace(block)
    if numpy_dtype(block).kind == "f" and not xp.all(xp.isfinite(block)):
        finite = to_host(xp.isfinite(block)).reshape(block.shape[0], -1).all(axis=1)
        index = first + (span.start or 0) + int(finite.argmin())
        names = getattr(stack, "names", None)
        name = f" ({names[index]})" if isinstance(names, list) else ""
        raise ValueError(
            f"Image {index}{name} holds NaN or infinity. Mend those pixels, or leave it out."
        )
    return block


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into runs of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def images_in(pixels: int, shape: tuple[int, ...]) -> int:
    """How many images of a stack of this shape make up `pixels`; at least one."""
    return max(1, pixels // math.prod(shape[1:]))
