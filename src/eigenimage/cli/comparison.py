"""compare and demo."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .options import Force, Json, Output
from .output import message, print_json, print_prose, print_table
from .reading import Reader, StackPaths, reads_stack

if TYPE_CHECKING:
    from ..evaluation.accuracy import Accuracy
    from ..evaluation.comparison import Comparison
    from ..evaluation.storage import Storage

_REPORT = Option(metavar="FILE", help="Write one self-contained HTML page here.")
_FORMATS = {
    "numbers": ",",
    "ratio": ".1f",
    "fitted_psnr": ".2f",
    "held_out_psnr": ".2f",
    "accuracy": ".1%",
    "spread": ".1%",
    "fit_seconds": ".3f",
    "recognition_seconds": ".4f",
}


@reads_stack
def compare(
    stack: StackPaths,
    report: Annotated[Path | None, _REPORT] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write every table and curve here.")
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="As in fit; may be repeated.  [default: the usual six]"),
    ] = None,
    train_first: Annotated[
        list[str] | None,
        Option(metavar="K", help="Train on each label's first K images; 2,5 or 1-5 give a curve."),
    ] = None,
    train_per_label: Annotated[
        list[str] | None, Option(metavar="K", help="The same, with K images drawn at random.")
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Draw them this many times.  [default: 10]")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="STACK", help="Train on all, and test these images.")
    ] = None,
    test_labels: Annotated[
        Path | None, Option(metavar="FILE", help="Their labels, as for --labels.")
    ] = None,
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
    seed: Annotated[int, Option(help="Of the sample, the folds and the draws.")] = 0,
    force: Force = False,
    as_json: Json = False,
    *,
    read: Reader,
) -> None:
    """Find which method, at what size, suits a stack."""
    from ..evaluation import comparison
    from ..io.atomic import check_output

    images = read(stack)
    tested = replace(read, labels=test_labels, frames=None)(test) if test else None
    if test_labels and not test:
        raise ValueError("--test-labels goes with --test.")
    if report and csv and report.resolve() == csv.resolve():
        raise ValueError(f"The report and the CSV cannot both be {csv}.")
    inputs = [*images.metadata.files, *(tested.metadata.files if tested else ())]
    for output in filter(None, (report, csv)):
        check_output(output, overwrite=force, inputs=inputs)
    result = comparison.compare(
        images,
        methods=[name for names in method for name in _listed(names)] if method else None,
        train_first=_sizes(train_first, "--train-first"),
        train_per_label=_sizes(train_per_label, "--train-per-label"),
        repeats=repeats,
        test=tested,
        ratios=ratio or comparison.RATIOS,
        r=r or (),
        max_images=max_images,
        seed=seed,
    )
    _print(result, as_json, with_curves=bool(train_first or train_per_label or test))
    if csv:
        result.to_csv(csv, overwrite=force)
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


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _sizes(texts: list[str] | None, option: str) -> list[int] | None:
    sizes: list[int] = []
    for part in (part for text in texts or () for part in _listed(text)):
        match = re.fullmatch(r"(\d{1,9})|(\d{1,4})\s*-\s*(\d{1,4})", part)
        if not match or int(match[2] or 0) > int(match[3] or 0):
            raise ValueError(f"{option} takes a number, or some such as 2,5 or 1-5; got {part!r}.")
        sizes += [int(match[1])] if match[1] else range(int(match[2]), int(match[3]) + 1)
    return sizes or None


def _print(result: Comparison, as_json: bool, with_curves: bool = False) -> None:
    if as_json:
        return print_json(result.as_dict())
    _print_rows(result.storage)
    if with_curves and len(result.r_curves) > 2:
        print("Each r at its best size on the test images, as the papers give it:\n")
        _print_rows(result.r_curves)
        print("With settings chosen on the training images:\n")
    _print_rows(result.k_curves or result.recognition)
    print_prose(result.notes)
    print()
    print(*result.recommendation, sep="\n")
    return None


def _print_rows(table: list[Storage] | list[Accuracy]) -> None:
    rows = [row.as_row() for row in table]
    filled = {name for row in rows for name, value in row.items() if value is not None}
    if rows:
        print_table([{x: row[x] for x in row if x in filled} for row in rows], formats=_FORMATS)
        print()
