"""info."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import Json
from .output import print_record
from .reading import Reader, reads_stack

if TYPE_CHECKING:
    from ..core.metadata import Axis
    from ..core.stack import Stack


@reads_stack
def info(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="A stack, a model, a gallery or a compressed stack."),
    ],
    quick: Annotated[
        bool, Option("--quick", help="Read headers only: no value range, no search for damage.")
    ] = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Describe and check a stack, or any file of ours."""
    from ..files import is_ours

    # With reading options, the question is what a compressed stack would be read as.
    if len(paths) == 1 and is_ours(paths[0]) and read == Reader():
        print_record(_describe_container(paths[0], quick, read), as_json)
    else:
        stack = read(paths)
        print_record(_describe_stack(stack) | ({} if quick else _value_range(stack)), as_json)


def _describe_container(path: Path, quick: bool, read: Reader) -> dict[str, Any]:
    from ..io.container import Container

    with Container(path) as container:
        stack = read([path]) if container.kind == "compressed" else None
        if not quick:
            container.verify(partial(_chunk_called, stack) if stack else "member {}".format)
        return {
            **(_describe_stack(stack) if stack else {}),
            "kind": container.kind,
            **container.meta.get("summary", {}),
            "bytes": path.stat().st_size,
            "format_version": container.version,
        }


def _chunk_called(stack: Stack, member: str) -> str:
    if not member.isdecimal():
        return member
    start = int(member) * stack.source.chunk
    return f"chunk {member} (images {start} to {min(len(stack), start + stack.source.chunk) - 1})"


def _describe_stack(stack: Stack) -> dict[str, Any]:
    return {
        "kind": "stack",
        "images": len(stack),
        "image_shape": stack.shape[1:],
        "dtype": stack.dtype.name,
        "labels": None if stack.labels is None else len(set(stack.labels.tolist())),
        "first_image": stack.names[0] if stack.names else None,
        "last_image": stack.names[-1] if stack.names else None,
        "pixel_micrometres": stack.pixel_size,
        "axes": [_axis_text(axis) for axis in stack.metadata.axes] or None,
        "channels": stack.metadata.channel_names,
    }


def _axis_text(axis: Axis) -> str:
    unit = "s" if axis.name == "t" else "µm"
    return f"{axis.name} {axis.size}" + (f" every {axis.step:.4g} {unit}" if axis.step else "")


def _value_range(stack: Stack) -> dict[str, Any]:
    from ..core.survey import summarise

    found = summarise(stack)
    return {"minimum": found.low, "maximum": found.high, "missing_pixels": found.missing}
