"""info."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import Json
from .output import print_record
from .reading import Reader, reads_stack

if TYPE_CHECKING:
    from ..io.lazy import LazyStack


@reads_stack
def info(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A stack, a model, a gallery or a compressed stack.")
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
    if is_ours(path) and read == Reader():
        print_record(_describe_container(path, quick, read), as_json)
    else:
        stack = read(path)
        print_record(_describe_stack(stack) | ({} if quick else _value_range(stack)), as_json)


def _describe_container(path: Path, quick: bool, read: Reader) -> dict[str, Any]:
    from ..io.container import Container

    with Container(path) as container:
        stack = read(path) if container.kind == "compressed" else None
        if not quick:
            container.verify(partial(_chunk_called, stack) if stack else "member {}".format)
        return {
            **(_describe_stack(stack) if stack else {}),
            "kind": container.kind,
            **container.meta.get("summary", {}),
            "bytes": path.stat().st_size,
            "format_version": container.version,
        }


def _chunk_called(stack: "LazyStack", member: str) -> str:
    if not member.isdecimal():
        return member
    start = int(member) * stack.chunk
    return f"chunk {member} (images {start} to {min(len(stack), start + stack.chunk) - 1})"


def _describe_stack(stack: "LazyStack") -> dict[str, Any]:
    return {
        "kind": "stack",
        "images": len(stack),
        "image_shape": stack.shape[1:],
        "dtype": stack.dtype.name,
        "labels": None if stack.labels is None else len(set(stack.labels.tolist())),
        "first_image": stack.names[0] if stack.names else None,
        "last_image": stack.names[-1] if stack.names else None,
        "pixel_micrometres": stack.pixel_size,
    }


def _value_range(stack: "LazyStack") -> dict[str, Any]:
    from ..core.blocks import map_blocks

    lows, highs = zip(*map_blocks(lambda block: (block.min(), block.max()), stack), strict=True)
    return {"minimum": min(lows), "maximum": max(highs)}
