"""compare and demo."""

import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .options import Force, Json, Output
from .output import message, print_json, print_table
from .reading import Reader, StackPaths, reads_stack

if TYPE_CHECKING:
    from ..evaluation.comparison import Comparison

_REPORT = Option(metavar="FILE", help="Write one self-contained HTML page here.")
_FORMATS = {
    "numbers": ",",
    "ratio": ".1f",
    "fitted_psnr": ".2f",
    "held_out_psnr": ".2f",
    "accuracy": ".1%",
    "spread": ".1%",
}


@reads_stack
def compare(
    stack: StackPaths,
    report: Annotated[Path | None, _REPORT] = None,
    ratio: Annotated[
        list[float] | None,
        Option(help="A compression ratio to compare at; may be repeated.  [default: 20, 10, 5]"),
    ] = None,
    r: Annotated[
        list[int] | None,
        Option("--r", "-r", help="Lines that e2dpca joins; may be repeated.  [default: up to 3]"),
    ] = None,
    max_images: Annotated[
        int | None,
        Option(help="Sample this many images of a larger stack.  [default: 2000; fewer if large]"),
    ] = None,
    seed: Annotated[int, Option(help="Of the sample and the folds.")] = 0,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Find which method, at what size, suits a stack."""
    from ..evaluation import comparison
    from ..io.atomic import check_output

    images = read(stack)
    if report:
        check_output(report, overwrite=force, inputs=images.metadata.files)
    ratios = ratio or comparison.RATIOS
    result = comparison.compare(images, ratios=ratios, r=r or (), max_images=max_images, seed=seed)
    _print(result, as_json)
    if report:
        from ..report.comparison import write_report

        write_report(report, result, title=stack[0].absolute().name, overwrite=force)


def demo(
    output: Output = Path("demo.png"),
    report: Annotated[Path, _REPORT] = Path("demo.html"),
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compare every method on handwritten digits, offline."""
    from sklearn.datasets import load_digits

    from ..evaluation import comparison
    from ..io.atomic import check_output
    from ..report.comparison import write_report
    from ..report.demo import demo_figure
    from ..report.pictures import check_picture_output, save_figure

    check_picture_output(output, overwrite=force)
    check_output(report, overwrite=force)
    if output.resolve() == report.resolve():
        raise ValueError(f"The picture and the report cannot both be {output}.")
    digits = load_digits()
    result = comparison.compare(digits.images, digits.target)
    _print(result, as_json)
    save_figure(demo_figure(result), output, overwrite=force)
    write_report(report, result, title="scikit-learn's handwritten digits", overwrite=force)
    message(f"Wrote {output} and {report}.")


def _print(result: "Comparison", as_json: bool) -> None:
    if as_json:
        return print_json(result.as_dict())
    for table in (result.storage, result.recognition):
        if table:
            print_table([row.as_row() for row in table], formats=_FORMATS)
            print()
    width = min(shutil.get_terminal_size().columns, 100)
    print(textwrap.fill(" ".join(result.notes), width, break_on_hyphens=False), end="\n\n")
    print(*result.recommendation, sep="\n")
    return None
