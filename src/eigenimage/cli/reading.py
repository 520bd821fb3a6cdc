"""The options that say how to read a stack, declared once for every command."""

import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..core.preparation import Preparation
    from ..core.stack import Stack

StackPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="STACK...",
        help="A folder, a zip, an image, a TIFF, MRC or other stack, or the files of a recording.",
    ),
]


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


@dataclass(frozen=True)
class Reader:
    """The reading options as given. Call it to open a stack."""

    labels: Annotated[
        Path | None, _option("--labels", "FILE", "One label a line, or a CSV of file and label.")
    ] = None
    label_level: Annotated[
        int | None, _option("--label-level", "N", "Label by this level of folders; 1 is outermost.")
    ] = None
    label_pattern: Annotated[
        str | None, _option("--label-pattern", "REGEX", "Label by this group in the file's name.")
    ] = None
    frames: Annotated[
        str | None, _option("--frames", "A:B", "Take frames A to B, from 0 and leaving out B.")
    ] = None
    mask: Annotated[
        Path | None, _option("--mask", "FILE", "An image that is black where pixels are missing.")
    ] = None
    resize: Annotated[
        str | None, _option("--resize", "HxW", "Give every image this height and width.")
    ] = None
    grey: Annotated[bool, _option("--grey", None, "Turn colour into grey.")] = False
    key: Annotated[
        str | None, _option("--key", "NAME", "The variable, dataset or series with the images.")
    ] = None
    axes: Annotated[
        str | None,
        _option("--axes", "AXES", "The stored axes, such as hwn, tzhw, nchw or n,2,h,w."),
    ] = None
    image_shape: Annotated[
        str | None, _option("--image-shape", "HxW", "The size of images stored as flat rows.")
    ] = None
    sparse: Annotated[
        bool, _option("--sparse", None, "Read absent Zarr or HDF5 chunks as blank.")
    ] = False

    def __call__(self, paths: list[Path], remembered: Preparation | None = None) -> Stack:
        """Open a stack, prepared as a model or gallery remembers unless the options differ."""
        from ..files import read_stack

        # Decoders log remarks on harmless flaws; real damage reaches the user as our error.
        for library in ("tifffile", "imagecodecs"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        return read_stack(
            paths,
            labels=self.labels,
            label_level=self.label_level,
            label_pattern=self.label_pattern,
            mask=self.mask,
            frames=frame_range(self.frames),
            resize=_size(self.resize, "--resize") or (remembered.resize if remembered else None),
            grey=self.grey or bool(remembered and remembered.grey),
            key=self.key,
            axes=self.axes,
            image_shape=_size(self.image_shape, "--image-shape"),
            sparse=self.sparse,
        )

    def for_another_stack(self, paths: list[Path]) -> Stack:
        """Open a second stack alike, but for the options that pick out the first one's images."""
        return replace(self, labels=None, label_level=None, label_pattern=None, frames=None)(paths)


def reads_stack(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the reading options in place of the command's `read: Reader` parameter."""
    options = inspect.signature(Reader).parameters
    signature = inspect.signature(command)

    @wraps(command)
    def with_options(*arguments: Any, **named: Any) -> None:
        read = Reader(**{name: named.pop(name) for name in options})
        command(*arguments, **named, read=read)

    parameters = [parameter for name, parameter in signature.parameters.items() if name != "read"]
    parameters += [option.replace(kind=option.KEYWORD_ONLY) for option in options.values()]
    vars(with_options)["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def frame_range(text: str | None) -> slice | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*(?::\s*([1-9]\d*)\s*)?", text)
    if match is None:
        raise ValueError(f"--frames takes a range such as 0:500 or 100:, not {text!r}.")
    return slice(*(part and int(part) for part in match.groups()))


@contextmanager
def placed(stack: Stack, scheduler: str | None, device: str | None = None) -> Iterator[Stack]:
    """The stack with the executor that the user wants: threads, a device or a cluster."""
    if scheduler is None:
        from ..core.conversion import on_device

        yield stack if device is None else on_device(stack, device)
        return
    if device is not None:
        raise ValueError("Give --scheduler or --device, not both.")
    try:
        from distributed import Client

        from ..core.cluster import Cluster
    except ModuleNotFoundError as error:
        raise ImportError(
            'A cluster needs Dask. Run: pip install "dask[array,distributed]"'
        ) from error
    with Client(scheduler, timeout=10):
        yield replace(stack, executor=Cluster())


def _size(text: str | None, option: str) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX×,]\s*([1-9]\d*)\s*", text)
    if match is None:
        raise ValueError(f"{option} takes a height and a width, such as 112x92, not {text!r}.")
    return int(match[1]), int(match[2])


def shown_names(stack: Stack) -> list[str]:
    """Each image's name, or else its number."""
    return list(stack.names or map("#{}".format, range(len(stack))))
