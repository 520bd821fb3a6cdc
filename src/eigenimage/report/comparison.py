"""A comparison as one HTML page, which loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from numpy.typing import NDArray
from PIL import Image

from ..core.conversion import as_stack
from ..core.pixels import to_dtype
from ..core.survey import evenly_spaced
from ..evaluation.accuracy import Accuracy
from ..evaluation.advice import storer
from ..evaluation.comparison import Comparison
from ..evaluation.slices import fit
from ..evaluation.storage import Storage
from ..evaluation.subset import Subset
from ..evaluation.sweep import each
from ..io.atomic import atomic_output
from ..io.paths import StrPath
from .curves import draw_accuracy, draw_by_k, draw_by_r, draw_storage
from .model import leading_pictures
from .pictures import at_full_contrast, display_range, mosaic, new_figure

EXAMPLES, BASIS_SIDE, MOST_MISTAKES = 5, 4, 12


class Shown(NamedTuple):
    """What one method learned, and what it makes of the examples."""

    row: Storage
    basis: str
    rebuilt: str


class Thumbnail(NamedTuple):
    picture: str
    name: str
    label: Any


def write_report(
    path: StrPath,
    result: Comparison,
    *,
    title: str = "your images",
    overwrite: bool = False,
) -> None:
    """Write a comparison as one HTML page, which loads nothing and has no script.

    It has the recommendation, tables, curves, reconstructions, basis pictures and mistakes, and so
    holds some of your images.

    Parameters
    ----------
    path : path
        Where to write.
    result : Comparison
        What `compare` gave.
    title : str, default="your images"
        What the heading calls the images.
    overwrite : bool, default=False
        Replace an existing file. An input is never replaced.

    References
    ----------
    The tables are explained in docs/choosing.md.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from eigenimage import compare, write_report
    >>> digits = load_digits()
    >>> write_report("digits.html", compare(digits.images[:200], digits.target[:200]))
    """
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    with atomic_output(path, overwrite=overwrite, inputs=result.files) as draft:
        page = templates.get_template("comparison.html").render(_parts(result), title=title)
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _parts(result: Comparison) -> dict[str, Any]:
    examples = evenly_spaced(as_stack(result.storage_sample.images), EXAMPLES)
    targets = dict.fromkeys(row.target for row in result.storage)
    groups = [[row for row in result.storage if row.target == target] for target in targets]
    middle = groups[len(groups) // 2] if groups else []
    advised = (result.recogniser, result.features)
    storage_chart = partial(draw_storage, result=result)
    has_sizes = len(result.k_curves) > len(result.recognition)
    return {
        "result": result,
        "storage": [(group, storer(group, result.storage_sample.is_partial)) for group in groups],
        "fitted_chart": groups and _chart(partial(storage_chart, held_out=False)),
        "held_out_chart": groups and _chart(partial(storage_chart, held_out=True)),
        "accuracy_chart": result.recognition and _chart(partial(draw_accuracy, result=result)),
        "r_chart": len(result.r_curves) > 2 and _chart(partial(draw_by_r, result=result)),
        "k_chart": has_sizes and _chart(partial(draw_by_k, result=result)),
        "originals": _picture(examples[None], display_range(examples)),
        "shown": each(partial(_shown, result, examples), middle),
        "mistakes": {row: _mistakes(result.recognition_sample, row) for row in advised if row},
    }


def _shown(result: Comparison, examples: NDArray[Any], row: Storage) -> Shown:
    basis = fit(row.setting, result.storage_sample.images)
    return Shown(
        row,
        basis=_picture(at_full_contrast(leading_pictures(basis, BASIS_SIDE)), (-1, 1)),
        rebuilt=_picture(basis.reconstruct(examples)[None], display_range(examples)),
    )


def _mistakes(sample: Subset, best: Accuracy) -> list[list[Thumbnail]]:
    """Some probes that were named wrongly, each beside the image that it was taken for."""
    labels = np.asarray(sample.labels)
    wrong = np.unique(np.column_stack([sample.tested, best.nearest])[~best.right], axis=0)
    pairs = []
    for rows in wrong[np.sort(np.random.default_rng(0).permutation(len(wrong))[:MOST_MISTAKES])]:
        draw = partial(_picture, limits=display_range(sample.images[rows]))
        pictures = map(draw, sample.images[rows, None, None])
        names = (sample.names[row] for row in rows)
        pairs.append(list(map(Thumbnail, pictures, names, labels[rows].tolist(), strict=True)))
    return pairs


def _chart(draw: Callable[[Axes], None]) -> str:
    figure, encoded = new_figure(5, 4), BytesIO()
    draw(figure.subplots())
    figure.savefig(encoded, format="png", dpi=180, metadata={"Software": None})
    return _address(encoded)


def _picture(grid: NDArray[Any], limits: tuple[float, float]) -> str:
    """A (rows, columns, h, w[, c]) grid, pixel for pixel, with `limits` as black and white."""
    (low, high), encoded = limits, BytesIO()
    levels = np.nan_to_num((mosaic(grid) - low) / (high - low), nan=1) * 255
    Image.fromarray(to_dtype(levels, np.uint8)).save(encoded, "png")
    return _address(encoded)


def _address(png: BytesIO) -> str:
    return "data:image/png;base64," + b64encode(png.getvalue()).decode()
