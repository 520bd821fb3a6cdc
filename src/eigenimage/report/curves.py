"""A comparison's curves: quality against size, a line for each method."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from ..evaluation.comparison import Comparison
from ..evaluation.settings import METHODS

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_STYLES: dict[str, dict[str, Any]] = {
    method: {"label": method, "color": colour, "marker": marker, "markersize": 4}
    for method, colour, marker in zip(METHODS, _COLOURS, "os^DxP", strict=True)
}


def draw_storage(axes: Axes, result: Comparison, held_out: bool) -> None:
    for method in METHODS:
        if rows := [row for row in result.storage_curves if row.method == method]:
            psnrs = [row.held_out_psnr if held_out else row.fitted_psnr for row in rows]
            stored = [result.storage_sample.images[0].size / row.ratio for row in rows]
            axes.plot(stored, psnrs, **_STYLES[method])
    axes.set_ylabel(f"PSNR of {'held-out' if held_out else 'fitted'} images (dB)")
    _finish(axes, "Numbers stored for each image, basis included")


def draw_accuracy(axes: Axes, result: Comparison) -> None:
    for method in METHODS:
        if rows := [row for row in result.recognition_curves if row.method == method]:
            numbers = [row.numbers or 0 for row in rows]
            axes.plot(numbers, [row.accuracy for row in rows], **_STYLES[method])
    for row, line in ((result.recognition[0], ":"), (result.recognition[-1], "--")):
        axes.axhline(row.accuracy, color="0.2", linestyle=line, linewidth=1, label=row.method)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel("Held-out images named rightly")
    _finish(axes, "Numbers kept of each image")


def _finish(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=4, fontsize=8, frameon=False)
