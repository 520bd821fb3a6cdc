"""The demo's picture: what eigenimages are, what they keep, and how the methods compare."""

import numpy as np
from matplotlib.figure import Figure

from ..core.conversion import as_stack
from ..core.methods import eigenimage
from ..evaluation.comparison import Comparison
from .curves import draw_accuracy
from .pictures import display_range, draw_images, draw_patterns, new_figure

RANKS, DIGITS = (2, 4, 6), slice(6)


def demo_figure(result: Comparison) -> Figure:
    images = result.recognition_sample.images
    examples = images[np.unique(result.recognition_sample.codes, return_index=True)[1][DIGITS]]
    basis = eigenimage(as_stack(images), images.shape[1:])
    figure = new_figure(12.5, 4.3)
    (panels,) = figure.subfigures(1, 3, squeeze=False, width_ratios=(3.2, 4.3, 5), wspace=0.04)
    learn, rebuild, compare = panels

    learn.suptitle("1. Learn eigenimages", weight="bold")
    title = f"The leading 4 × 4, from {len(images):,} digits"
    draw_patterns(learn.subplots(), basis.pictures(4, 4), title)

    rebuild.suptitle("2. Rebuild each image as a mix of them", weight="bold")
    rows = {f"From {k} × {k} weights": basis.truncated(k, k).reconstruct(examples) for k in RANKS}
    rows[f"The originals, of {examples[0].size} pixels"] = examples
    for axes, (title, row) in zip(rebuild.subplots(len(rows)), rows.items(), strict=True):
        draw_images(axes, row[None], title, display_range(examples))

    compare.suptitle("3. A few numbers are enough to recognise it", weight="bold")
    draw_accuracy(compare.subplots(), result)
    return figure
