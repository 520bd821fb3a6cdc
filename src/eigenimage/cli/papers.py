"""reproduce."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Force, Json
from .output import message, print_json, print_prose, print_table

FIGURE = Path("figure1.png")
_FORMATS = {
    **dict.fromkeys(("paper_psnr", "psnr", "paper_ratio", "ratio"), ".2f"),
    **dict.fromkeys(("paper_accuracy", "accuracy"), ".1f"),
    **dict.fromkeys(("seconds", "fit_seconds", "recognition_seconds", "search_seconds"), ".4f"),
}
_TITLES = {
    "eigenimages_table_1": "Eigenimages, Table 1: reconstruction of cropped ORL (PSNR in dB)",
    "e2dpca_table_1": "E2DPCA, Table 1: best recognition on ORL (accuracy in %)",
    "e2dpca_table_2": "E2DPCA, Table 2: fewest coefficients at equal accuracy (in %)",
}


def reproduce(
    orl: Annotated[
        Path | None, Option(metavar="DIR", help="The ORL faces, s1 to s40.  [default: download]")
    ] = None,
    orl64: Annotated[
        Path | None, Option(metavar="FILE", help="olivettifaces.mat.  [default: download]")
    ] = None,
    figure: Annotated[
        Path | None, Option(metavar="PICTURE", help=f"Where to draw Figure 1.  [default: {FIGURE}]")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compute the papers' tables and figure from the ORL faces."""
    from ..core import kernel
    from ..evaluation import papers
    from ..evaluation.orl import CROPPED_ORL, ORL
    from ..report.model import figure_1
    from ..report.pictures import save_figure

    kernel.fewest_products.set(kernel.IN_A_PROGRAM)  # the tables check what programs run
    faces, cropped = ORL.load(orl), CROPPED_ORL.load(orl64)
    if figure is None and FIGURE.exists() and not force:
        message(f"{FIGURE} exists and was left as it is. Pass --force to draw it again.")
    else:
        drawn = figure_1(*papers.figure_1_bases(cropped))
        save_figure(
            drawn, figure or FIGURE, overwrite=force, inputs=[path for path in (orl, orl64) if path]
        )
        message(f"Figure 1 is in {figure or FIGURE}.")

    tables = {
        "eigenimages_table_1": list(papers.reconstruction_rows(cropped)),
        "e2dpca_table_1": list(papers.recognition_rows(faces, papers.E2DPCA_TABLE_1)),
        "e2dpca_table_2": list(papers.recognition_rows(faces, papers.E2DPCA_TABLE_2)),
    }
    notes = [
        "The paper's 85.0 % for PCA does not reproduce with standard PCA.",
        papers.on_speed(tables["e2dpca_table_2"]),
    ]
    if as_json:
        message(" ".join(notes))
        print_json(tables)
        return
    for name, rows in tables.items():
        print(f"{_TITLES[name]}\n")
        for row in rows:
            if "fit_seconds" in row:
                del row["seconds"]
        print_table(rows, formats=_FORMATS)
        print()
    print_prose(notes)
