"""A mask that the user gives, as a file or an array, attached to its stack."""

import os
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, to_host
from ..core.blocks import derive, prepared_mask
from ..core.conversion import as_stack
from ..core.pixels import Pixels
from ..core.preparation import Preparation
from ..core.sizes import size_text
from ..core.sources import Repeated
from ..core.stack import Stack
from .options import ReadOptions
from .paths import StrPath, as_path
from .reading import open_stack


def masked(stack: Stack, mask: StrPath | ArrayLike) -> Stack:
    if isinstance(mask, str | os.PathLike):
        valid = open_stack(mask, ReadOptions(axes="hw") if _is_plane(mask) else ReadOptions())
    else:
        given = np.asarray(mask)
        valid = as_stack(
            given[None] if given.ndim == 2 or given.shape == stack.shape[1:] else given
        )
    resize = stack.metadata.preparation.resize
    if len(valid) not in (1, len(stack)) or not (resize or valid.shape[1:3] == stack.shape[1:3]):
        raise ValueError(
            f"The mask is {size_text(valid.shape[:3])}, but the stack is "
            f"{size_text(stack.shape[:3])}. Give one mask of the images' size, or one for each."
        )
    by_channel = valid.shape[3:] == stack.shape[3:] and not valid.metadata.rgb
    shape = valid.shape[1:] if by_channel else valid.shape[1:3]
    missing = derive(Stack(valid.source), partial(_is_blank, len(shape)), shape, bool)
    source = missing.source if len(valid) > 1 else Repeated(missing[0], len(stack))
    if isinstance(source, Repeated) and source.image.all():
        raise ValueError("The mask is all black. It should be white where pixels are to be used.")
    if stack.metadata.missing is not None:
        raise ValueError("These images have a mask of their own already.")
    files = (*stack.metadata.files, *valid.metadata.files)
    return stack.annotated(missing=prepared_mask(source, Preparation(resize)), files=files)


def _is_plane(path: StrPath) -> bool:
    """A detector's shape may happen to be that of flattened images, which a mask never is."""
    return str(path).endswith(".npy") and np.load(as_path(path), mmap_mode="r").ndim == 2


def _is_blank(ndim: int, block: Array) -> Pixels:
    is_used: Pixels = np.nan_to_num(to_host(block)) != 0
    return np.logical_not(is_used.any(axis=3) if is_used.ndim > ndim + 1 else is_used)
