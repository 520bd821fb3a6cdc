"""Whatever a user passes becomes a `Stack` here, and no later code asks what it was."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import float_dtype, is_device_array, is_instance, moved_to, namespace
from .axes import of_labelled
from .blocks import derive
from .executors import THREADS, Device
from .metadata import Metadata
from .sizes import MOST_CHANNELS, size_text
from .sources import Indexed
from .stack import Stack

STREAMED_PIXELS = 2**23
"""In a block that is read for a device."""
_EXPECTED = "Expected a stack shaped (n, h, w) or (n, h, w, channels)"


def as_stack(images: Any) -> Stack:
    """Check that these are same-size images of real numbers, without loading any."""
    stack = as_samples(images)
    if stack.ndim > 4:
        raise ValueError(f"{_EXPECTED}, got {stack.shape}. Only MPCA takes more axes.")
    if stack.ndim == 4 and stack.shape[3] > MOST_CHANNELS:
        raise ValueError(
            f"A stack shaped {stack.shape} would have {stack.shape[3]} channels, and the limit is "
            f"{MOST_CHANNELS}. Channels go last: (n, h, w, channels). For volumes, use MPCA."
        )
    return stack


def as_samples(samples: Any) -> Stack:
    """As `as_stack`, for samples with two axes or any greater number."""
    stack = as_rows(samples)
    if stack.ndim < 3:
        advice = " For a single image, pass image[None]." if stack.ndim == 2 else ""
        raise ValueError(f"{_EXPECTED}, got {stack.shape}.{advice}")
    if 0 in stack.shape:
        raise ValueError(f"The stack is empty: its shape is {stack.shape}.")
    if stack.dtype.kind not in "biuf":
        raise ValueError(f"Pixels must be real numbers, not {stack.dtype}.")
    return stack


def as_images(images: Any) -> Stack:
    """As `as_stack`, for jobs on which one colour image would pass for many narrow ones."""
    stack = as_stack(images)
    is_bare = stack.ndim == 3 and isinstance(stack.source, Indexed)
    if is_bare and stack.shape[2] in (3, 4) and min(stack.shape[:2]) > 16:
        raise ValueError(
            f"An array shaped {stack.shape} looks like one colour image, not a stack. If it is "
            f"one, pass image[None]; for images {stack.shape[2]} pixels wide, images[..., None]."
        )
    return stack


def as_rows(given: Any) -> Stack:
    """An array of any shape, such as a table of coefficients, as a stack along its first axis."""
    if isinstance(given, Stack):
        return given
    if isinstance(given, str | bytes) or hasattr(given, "__fspath__"):
        raise TypeError(f"Expected images, got a path. Open it with read_stack({str(given)!r}).")
    files = tuple(dict.fromkeys(_files_behind(given)))
    metadata = Metadata(files=files) if files else _NOTHING_KNOWN
    if is_instance(given, "numpy.ma", "MaskedArray") and np.ma.is_masked(given):
        metadata = replace(metadata, missing=Indexed(given.mask), is_masked_array=True)
    if is_instance(given, "xarray", "DataArray") and (labelled := of_labelled(given)) is not None:
        return labelled.annotated(files=files)
    if is_instance(given, "dask.array", "Array"):
        from .cluster import Chunks, Cluster

        # Such chunks each bring their own mask.
        if is_instance(given._meta, "numpy.ma", "MaskedArray"):
            given = sys.modules["dask.array"].ma.filled(given.astype(float_dtype(given)), np.nan)
        return Stack(Chunks(given), metadata, Cluster())
    if is_device_array(given):
        array = given.detach() if is_instance(given, "torch", "Tensor") else given
        like = namespace(array).empty(0, dtype=array.dtype, device=array.device)
        return Stack(Indexed(array), metadata, Device(like))
    if isinstance(given, list | tuple):
        _check_one_size(given)
        if any(is_instance(image, "numpy.ma", "MaskedArray") for image in given):
            return as_rows(np.ma.stack(given)).annotated(files=files)
    is_lazy = all(hasattr(given, name) for name in ("shape", "dtype", "__getitem__"))
    array = given if is_lazy and not isinstance(given, np.ndarray) else np.asarray(given)
    return Stack(Indexed(array), metadata, THREADS)


def on_device(stack: Stack, name: str) -> Stack:
    """The stack, with its blocks sent to this PyTorch device as they are read."""
    try:
        import torch
    except ModuleNotFoundError as error:
        raise ImportError("A device needs PyTorch. Run: pip install torch") from error
    try:
        like = torch.zeros(0, dtype=getattr(torch, float_dtype(stack).name), device=name)
    except (AssertionError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot compute on {name!r}: {cause}") from error
    moved = derive(stack, lambda block: moved_to(np.asarray(block, stack.dtype), like))
    return replace(moved, executor=Device(like, STREAMED_PIXELS))


_NOTHING_KNOWN = Metadata()


def _check_one_size(images: list[Any] | tuple[Any, ...]) -> None:
    shapes = [np.shape(image) for image in images]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(
                f"Image {index} is {size_text(shape)}, but those before it are "
                f"{size_text(shapes[0])}. All images must have one size."
            )


def _files_behind(value: Any) -> Iterator[Path]:
    """The files that an array of another library reads from, where it lets that be seen."""
    if isinstance(value, np.memmap) and value.filename:
        yield Path(value.filename)
    elif isinstance(value, np.ndarray):
        yield from _files_behind(value.base)
    elif isinstance(value, Stack):
        yield from value.metadata.files
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _files_behind(each)
    elif is_instance(value, "h5py", "Dataset"):
        yield Path(value.file.filename).absolute()
    elif is_instance(value, "zarr", "Array") and is_instance(
        value.store, "zarr.storage", "LocalStore"
    ):
        yield value.store.root.absolute()
    elif is_instance(value, "xarray", "DataArray"):
        if "source" in value.encoding:
            yield Path(value.encoding["source"]).absolute()
        yield from _files_behind(value.variable._data)  # `data` would load a lazy one
    elif type(value).__module__.startswith("xarray."):  # its layers of lazy indexing
        yield from _files_behind([getattr(value, name, None) for name in ("array", "_array")])
    elif is_instance(value, "dask.array", "Array"):
        # from_array, and from_zarr through it, keep their array in a layer of its own.
        for name, layer in value.dask.layers.items():
            if name.startswith("original-"):
                yield from _files_behind([getattr(node, "value", node) for node in layer.values()])
