"""Cut large images into boxes, which are denoised with a margin that is then dropped."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.sizes import spans

type Place = tuple[slice, slice]
"""Rows and columns."""

WIDEST = 256
"""A box's side, which bounds the memory of each thread."""
MARGIN = 16
"""Two tiles at full size, and half of one at the coarsest scale."""


class Box(NamedTuple):
    place: Place
    padded: Place
    inside: Place
    """Where `place` lies in `padded`."""


def boxes(height: int, width: int) -> list[Box]:
    sides = [[padded(span, MARGIN, size) for span in _even_spans(size)] for size in (height, width)]
    return [Box(*zip(rows, columns, strict=True)) for rows, columns in product(*sides)]


def crops(images: NDArray[Any], places: Sequence[Place]) -> NDArray[Any]:
    """The same images at each of these places, along a new first axis."""
    return np.stack([images[:, *place] for place in places])


def padded(span: slice, margin: int, size: int) -> tuple[slice, slice, slice]:
    """The span, the span with its margins, and where the first lies in the second."""
    start = max(span.start - margin, 0)
    stop = min(span.stop + margin, size)
    return span, slice(start, stop), slice(span.start - start, span.stop - start)


def _even_spans(size: int) -> list[slice]:
    count = -(-size // WIDEST)
    return spans(size, -(-size // count))
