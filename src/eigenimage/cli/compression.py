"""The commands `compress` and `decompress`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Force, Json, Output, Scheduler
from .output import message, print_record, spinner
from .reading import Reader, StackPaths, frame_range, placed, reads_stack


@reads_stack
def compress(
    stack: StackPaths,
    output: Output,
    psnr: Annotated[
        float | None, Option(metavar="DB", help="Reach this PSNR, with at most 0.1 dB to spare.")
    ] = None,
    max_error: Annotated[
        float | None, Option(metavar="E", help="Change no pixel by more than E; 0 loses nothing.")
    ] = None,
    ratio: Annotated[
        float | None, Option(metavar="R", help="Make the file R times smaller than its pixels.")
    ] = None,
    noise_fraction: Annotated[
        float | None,
        Option(metavar="F", help="Keep the error under F times the stack's own noise; try 0.5."),
    ] = None,
    data_range: Annotated[
        float | None,
        Option(metavar="PEAK", help="The PSNR's peak: 255 for 8 bits, else the stack's range."),
    ] = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Compress a stack to a fraction of its noise, a PSNR, a largest error or a ratio."""
    from .. import codec

    images = read(stack)
    goal = {"psnr": psnr, "max_error": max_error, "ratio": ratio, "noise_fraction": noise_fraction}
    with placed(images, scheduler) as images, spinner():
        result = codec.compress(images, output, **goal, data_range=data_range, overwrite=force)
    record = asdict(result)
    record["worst_name"] = images.names[result.worst_image] if images.names else None
    if not as_json:
        if note := record.pop("note"):
            message(note)
        record["bytes"] = f"{result.bytes:,}"
        record["bias"] = f"{result.bias:+.4%}"
        if name := record.pop("worst_name"):
            record["worst_image"] = f"{result.worst_image} ({name})"
    print_record(record, as_json)


def decompress(
    file: Annotated[Path, Argument(metavar="FILE", help="A file that `compress` wrote.")],
    output: Output,
    frames: Annotated[
        str | None, Option(metavar="A:B", help="Take frames A to B, from 0 and leaving out B.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a compressed file's images as a folder or a stack."""
    from ..codec.reading import open_compressed
    from ..io.joining import with_frames
    from ..io.writing import write_stack

    stack = open_compressed(file)
    if frames and (span := frame_range(frames)):
        stack = with_frames(stack, span)
    write_stack(output, stack, overwrite=force)
    record = {"images": len(stack), "image_shape": stack.shape[1:], "dtype": stack.dtype.name}
    print_record(record, as_json)
