"""Some images before and after denoising, and what was taken out of them."""

from matplotlib.figure import Figure

from ..core.stack import Stack
from ..core.survey import evenly_spaced
from ..denoising import Denoised
from .pictures import LONGEST_SIDE, display_range, draw_images, draw_residuals, new_figure

WIDTH = 12


def denoising_figure(noisy: Stack, denoised: Denoised) -> Figure:
    """Any structure in the residual is detail that was lost."""
    height, width = (min(size, LONGEST_SIDE) for size in denoised.shape[1:3])
    count = max(3, min(8, 1000 // width))
    # Thinning a large image would hide its grain, so show the middle at full size.
    top, left = (denoised.shape[1] - height) // 2, (denoised.shape[2] - width) // 2
    before, after = (
        evenly_spaced(stack, count)[None, :, top : top + height, left : left + width].astype(float)
        for stack in (noisy, denoised)
    )
    row_height = min((WIDTH - 0.5) / before.shape[1] * height / width, 3.5)
    figure = new_figure(WIDTH, 3 * (row_height + 0.35) + 0.4)
    found = denoised.choices[0]
    title = f"Noise: {found.noise}, σ = {found.sigma:.3g}"
    if (height, width) != denoised.shape[1:3]:
        title += f". The middle {height} × {width} pixels"
    figure.suptitle(title)
    rows = figure.subplots(3)
    limits = display_range(before)
    draw_images(rows[0], before, "Before", limits)
    own = display_range(after)
    stretch = (limits[1] - limits[0]) / (own[1] - own[0])
    if 2 < stretch < 20:  # More would make a picture of nothing.
        draw_images(rows[1], after, f"After, at {stretch:.1f} times the contrast", own)
    else:
        draw_images(rows[1], after, "After", limits)
    draw_residuals(rows[2], before - after)
    return figure
