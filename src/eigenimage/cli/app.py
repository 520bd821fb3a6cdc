"""The `eigenimage` command: its subcommands, and one message for whatever goes wrong."""

import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core import kernel
from ..core.progress import tracker
from ..io.paths import as_path
from . import comparison, compression, denoising, gallery, info, models, papers, screening
from .output import message, progress_bar

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help pages would double the start-up time
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _with_homes_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """A shell leaves the ~ in a quoted path, or in --output=~/a, as it is."""

    def expanded(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(expanded, value))
        return as_path(value) if isinstance(value, Path) else value

    @wraps(command)
    def run(**named: Any) -> None:
        command(**{name: expanded(value) for name, value in named.items()})

    return run


for command in (
    comparison.demo,
    comparison.compare,
    models.fit,
    models.transform,
    models.reconstruct,
    models.components,
    models.show,
    papers.reproduce,
    gallery.enroll,
    gallery.identify,
    gallery.remove,
    gallery.rename,
    gallery.labels,
    screening.outliers,
    screening.similar,
    compression.compress,
    compression.decompress,
    denoising.denoise,
    info.info,
):
    app.command()(_with_homes_expanded(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eigenimage {version('eigenimage')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """PCA on stacks of same-size images: extract features, recognise, compress, denoise."""


def main(arguments: Sequence[str] | None = None) -> None:
    # Ending by an exception lets half-written outputs be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    settings = copy_context()
    settings.run(tracker.set, progress_bar if sys.stderr.isatty() else None)
    settings.run(kernel.fewest_products.set, kernel.IN_A_COMMAND)
    try:
        settings.run(app, arguments, prog_name="eigenimage")
    except Exception as error:
        if os.environ.get("EIGENIMAGE_TRACEBACK"):
            raise
        message(f"error: {_explain(error)}")
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    text = " ".join(str(error).splitlines())
    if text and isinstance(error, ValueError | OSError | ImportError | MemoryError):
        return text
    return f"{type(error).__name__}: {text} (set EIGENIMAGE_TRACEBACK=1 to see where)"
