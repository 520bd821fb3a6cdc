"""The command `denoise`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Force, Json, Output, Scheduler
from .output import message, print_json, print_record, print_table, spinner
from .reading import Reader, StackPaths, placed, reads_stack


@reads_stack
def denoise(
    stack: StackPaths,
    output: Output,
    sigma: Annotated[
        float | None,
        Option(metavar="S", help="Assume white noise of this standard deviation; do not measure."),
    ] = None,
    frames_together: Annotated[
        int, Option(metavar="N", min=1, help="The most consecutive images to denoise together.")
    ] = 4,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw some images before and after.")
    ] = None,
    as_float: Annotated[
        bool | None,
        Option(
            "--float/--round",
            help="Write float32, or the stack's own type.  [default: floats if counts are dim]",
        ),
    ] = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Take the noise out of a stack, and report what was found and chosen."""
    from .. import denoising
    from ..io.writing import check_stack_output, write_stack

    images = read(stack)
    check_stack_output(output, images, overwrite=force)
    if picture:
        from ..report.denoising import denoising_figure
        from ..report.pictures import check_picture_output, save_figure

        if picture.resolve() == output.resolve():
            raise ValueError(f"{picture} is the output too. Give the picture another name.")
        check_picture_output(picture, overwrite=force, inputs=images.metadata.files)
    with placed(images, scheduler) as images:
        with spinner():
            dtype = {True: "float32", False: images.dtype.name, None: None}[as_float]
            result = denoising.denoise(
                images, sigma=sigma, frames=frames_together, dtype=dtype, lazy=True
            )
        write_stack(output, result, overwrite=force)
        if picture:
            figure = denoising_figure(images, result)
            save_figure(figure, picture, overwrite=force, inputs=images.metadata.files)

    record = {"images": len(result), "dtype": result.dtype.name, "clipped": result.is_clipped}
    choices = [asdict(choice) for choice in result.choices]
    if as_json:
        print_json(record | {"choices": choices})
    elif len(choices) == 1:
        print_record(record | choices[0])
    else:
        print_record(record)
        print_table([{"part": index} | row for index, row in enumerate(choices, start=1)])
    if sigma is None and not any(choice.frames for choice in result.choices):
        message("No noise was found, so the images are unchanged. --sigma states a level.")
