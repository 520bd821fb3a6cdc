"""The oddest images, and where each differs."""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ..core.pixels import Pixels
from .pictures import display_range, draw_images, new_figure

COLUMNS, SIDE = 6, 2.0
BLUR, FULL_COLOUR = 1.0, 6
"""In pixels, and then in standard deviations."""


def outliers_figure(images: Pixels, differences: Pixels, titles: list[str]) -> Figure:
    columns = min(COLUMNS, len(images))
    rows = -(-len(images) // columns)
    height = SIDE * np.clip(images.shape[1] / images.shape[2], 0.3, 2)
    figure = new_figure(max(SIDE * columns, 6), (2 * height + 0.5) * rows + 0.4)
    figure.suptitle(
        "Under each image, where it is brighter (red) or darker (blue) than is usual",
        fontsize=10,
        wrap=True,
    )
    panels = figure.subplots(2 * rows, columns, squeeze=False)
    # A blur of white noise has the standard deviation 1 / (2 √π σ).
    smooth = gaussian_filter(differences, BLUR, axes=(1, 2)) * 2 * np.sqrt(np.pi) * BLUR
    limits = display_range(images)
    for axes in panels.ravel():
        axes.set_axis_off()
    for index, title in enumerate(titles):
        row, column = divmod(index, columns)
        draw_images(panels[2 * row, column], images[None, index : index + 1], title, limits)
        peak = max(FULL_COLOUR, float(np.abs(smooth[index]).max()) / 2)
        style = {"cmap": "RdBu_r", "vmin": -peak, "vmax": peak}
        panels[2 * row + 1, column].imshow(smooth[index], **style)
    return figure
