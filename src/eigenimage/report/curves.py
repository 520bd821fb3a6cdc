"""A comparison's curves: quality against size, r and k, with a line for each method."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from ..evaluation.accuracy import Accuracy
from ..evaluation.comparison import Comparison
from ..evaluation.contenders import RAW, SELF_TUNED
from ..evaluation.settings import METHODS

# Okabe and Ito's colours, which the colour-blind can tell apart; then Tol's, for other methods.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#000000")
_REFERENCES = {RAW: ":", SELF_TUNED: "--"}
LONGEST_NAME = 24


def draw_storage(axes: Axes, result: Comparison, held_out: bool) -> None:
    for method, style in _styles(METHODS).items():
        if rows := [row for row in result.storage_curves if row.method == method]:
            psnrs = [row.held_out_psnr if held_out else row.fitted_psnr for row in rows]
            stored = [result.storage_sample.images[0].size / row.ratio for row in rows]
            axes.plot(stored, psnrs, **style)
    axes.set_ylabel(f"PSNR of {'held-out' if held_out else 'fitted'} images (dB)")
    _finish(axes, "Numbers stored for each image, basis included", logarithmic=True)


def draw_accuracy(axes: Axes, result: Comparison) -> None:
    """Each method in the direction, and with the r, of its row in the table."""
    styles = _styles(row.method for row in result.recognition)
    for chosen in result.recognition:
        style = styles[chosen.method]
        if chosen.method in _REFERENCES:
            axes.axhline(chosen.accuracy, **style).set_marker("")
        elif rows := [row for row in result.recognition_curves if _family(row) == _family(chosen)]:
            axes.plot([row.numbers or 0 for row in rows], [row.accuracy for row in rows], **style)
    _finish(axes, "Numbers kept of each image", logarithmic=True, accuracy=True)


def draw_by_r(axes: Axes, result: Comparison) -> None:
    for direction, colour, marker in zip(("rows", "columns"), _COLOURS, "os", strict=False):
        points = [
            (row.setting.r or 1, row.accuracy)
            for row in result.r_curves
            if row.setting and row.setting.direction == direction
        ]
        axes.plot(*zip(*points, strict=True), label=direction, color=colour, marker=marker, ms=4)
    _finish(axes, "r, the lines that E2DPCA joins, each at its best size", accuracy=True)


def draw_by_k(axes: Axes, result: Comparison) -> None:
    for method, style in _styles(row.method for row in result.recognition).items():
        if rows := [row for row in result.k_curves if row.method == method]:
            axes.plot([row.k or 0 for row in rows], [row.accuracy for row in rows], **style)
    _finish(axes, "k, the training images of each label", accuracy=True)


def _family(row: Accuracy) -> object:
    return row.setting.sliced(1, 1) if row.setting else row.method


def _styles(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    usual = dict(zip(METHODS, zip(_COLOURS, "os^DxP", strict=True), strict=True))
    others = zip(cycle(_OTHER_COLOURS), cycle("v*<>h"))
    styles = dict[str, dict[str, Any]]()
    for method in methods:
        name = method if len(method) <= LONGEST_NAME else method[: LONGEST_NAME - 1] + "…"
        label = " " + name.replace("$", r"\$")  # Matplotlib hides "_a", and typesets "$a$"
        styles[method] = {"label": label, "markersize": 3.5, "linewidth": 1.2}
        if method in _REFERENCES:
            styles[method] |= {"color": "0.2", "linestyle": _REFERENCES[method], "marker": "."}
        else:
            colour, marker = usual.get(method) or next(others)
            styles[method] |= {"color": colour, "marker": marker}
    return styles


def _finish(axes: Axes, label: str, logarithmic: bool = False, accuracy: bool = False) -> None:
    if logarithmic:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if accuracy:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylabel("Held-out images named rightly")
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    columns = 4 if max(map(len, axes.get_legend_handles_labels()[1])) < 13 else 2
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.45, 1)}
    axes.legend(**place, ncols=columns, fontsize=8, frameon=False, handletextpad=0.3)
