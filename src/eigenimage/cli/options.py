"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

Output = Annotated[Path, Option("--output", "-o", help="Where to write.", show_default=False)]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Compute on this PyTorch device, such as cuda.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Compute on the Dask cluster whose scheduler is here."),
]


def not_a_folder(path: Path) -> Path:
    """Catch a folder of images given where the model or gallery belongs."""
    if path.is_dir():
        raise BadParameter(f"{path} is a folder. The stack comes after this argument.")
    return path
