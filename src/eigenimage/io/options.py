"""What the user says of a file's layout, and what is assumed where neither user nor file says."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.axes import Dimension, Shape, Stored, arranged, states_images
from ..core.preparation import Preparation
from ..core.stack import Stack


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of a file whose layout is not plain. See `read_stack`."""

    key: str | None = None
    axes: str | None = None
    image_shape: tuple[int, int] | None = None
    sparse: bool = False
    preparation: Preparation = field(default_factory=Preparation)
    """For files whose images differ, and so must be prepared one by one."""

    def refuse_array_options(self) -> None:
        if self.key or self.axes or self.image_shape:
            raise ValueError("--key, --axes and --image-shape are for files that hold arrays.")


@dataclass(frozen=True)
class Transposed:
    """An array with its axes reversed, which is how Fortran and MATLAB order their files."""

    stored: Stored

    @property
    def shape(self) -> Shape:
        return self.stored.shape[::-1]

    @property
    def dtype(self) -> Any:
        return self.stored.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self.stored[index[::-1]].T


def arrange(
    stored: Stored,
    options: ReadOptions,
    axes: str | None = None,
    dimensions: Sequence[Dimension] = (),
    *,
    notes: Mapping[str, Any] | None = None,
    channel_names: Sequence[str] | None = None,
    chunks: Shape | None = None,
) -> Stack:
    """By the user's axes, else our own notes' or the format's, else the stated, else custom."""
    notes = {} if options.axes else notes or {}
    axes = options.axes or notes.get("axes") or axes
    if not (axes or states_images(dimensions)):
        axes = _customary_axes(stored.shape, options.image_shape)
    stack = arranged(
        stored,
        axes,
        dimensions,
        channel_names=channel_names,
        chunks=chunks,
        image_shape=options.image_shape,
    )
    return replace(stack, metadata=stack.metadata.with_notes(notes))


def _customary_axes(shape: Shape, image_shape: tuple[int, int] | None) -> str:
    match shape:
        case (_, pixels) if image_shape:
            return "nhw" if pixels == math.prod(image_shape) else "hwn"
        case (rows, pixels) if rows != pixels and pixels >= 64 and is_square(pixels):
            raise ambiguous(shape, hw="one image", nhw="a flattened image in each row")
        case (_, _):
            return "hw"
        case (rows, columns, 3 | 4) if min(rows, columns) > 16:
            raise ambiguous(shape, hwc="one colour image", nhw="many narrow images")
        case (rows, columns, count) if rows == columns and count > 4 * rows >= 64:
            raise ambiguous(shape, hwn="images along the last axis", nhw="along the first")
        case (_, _, _):
            return "nhw"
        case (_, _, _, 1 | 2 | 3 | 4):
            return "nhwc"
        case (_, 1, _, _):
            return "n0hw"
        case (_, 3, _, _):
            return "nchw"
        case (_, _, _, _):
            raise ambiguous(shape, nnhw="every plane", nhwc="channels last", nchw="channels first")
    raise ValueError(f"an array shaped {shape} is no stack, unless --axes says how to read it.")


def is_square(number: int) -> bool:
    return math.isqrt(number) ** 2 == number


def ambiguous(shape: Shape, **meanings: str) -> ValueError:
    choices = ", or ".join(f"--axes {axes} for {meaning}" for axes, meaning in meanings.items())
    return ValueError(f"an array shaped {shape} can be read in several ways. Pass {choices}.")
