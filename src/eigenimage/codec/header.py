"""What a compressed file says of itself, and the limits on what it may say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.stack import spans
from .bands import Scheme
from .streams import LONGEST_PAGE, Cursor, pack_numbers
from .transform import LONGEST_SIDE, ONE, Shape, Transform

KIND = "compressed"
MODEL = "model"
DTYPES = ("bool", "float16", "float32", "float64")
DTYPES += tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
NUMBERS = ("low", "high", "offset", "step", "mean_step", "correction_step")

# Blank images take almost no bytes, so a file's size sets no bound on what it would allocate.
LARGEST_IMAGE = 2**28
LARGEST_CHUNK = 2**24
"""Values in a chunk of more than one image."""
LARGEST_MEAN = 2**22
LARGEST_NUMBER = 1e250
LARGEST_ENTRY = 4 * ONE
THREADS = 4
"""Each takes about 50 MB."""


@dataclass(frozen=True)
class Layout:
    """How a stack is cut: into chunks of images, and each chunk into bands of rows."""

    shape: Shape
    chunk: int
    band: int

    @property
    def image(self) -> Shape:
        """Rows, columns and channels."""
        return (*self.shape[1:], 1)[:3]

    @property
    def chunks(self) -> list[slice]:
        return spans(self.shape[0], self.chunk)

    @property
    def bands(self) -> list[slice]:
        return spans(self.shape[1], self.band)

    def band_shape(self, images: int, rows: slice) -> Shape:
        return (images, rows.stop - rows.start, *self.image[1:])


def describe(layout: Layout, scheme: Scheme) -> dict[str, Any]:
    numbers = {name: float(getattr(scheme, name)) for name in NUMBERS}
    return {**vars(layout), "dtype": scheme.dtype.name, **numbers}


def pack_transform(transform: Transform) -> bytes:
    matrices = (*transform.bases, *transform.seams)
    entries = np.concatenate([matrix.ravel() for matrix in matrices])
    return bytes(map(len, matrices)) + pack_numbers(entries + LARGEST_ENTRY)


def read_transform(cursor: Cursor) -> Transform:
    sides = list(cursor.take(6))
    tile, seams = sides[:4], sides[4:]
    _require(all(1 <= side <= LONGEST_SIDE for side in tile), "tile")
    _require(
        all(s % 2 == 0 and s <= side for s, side in zip(seams, tile[1:3], strict=True)), "seam"
    )
    ends = np.cumsum(np.square(sides))
    entries = cursor.numbers(ends[-1], below=2 * LARGEST_ENTRY).astype(np.int64) - LARGEST_ENTRY
    parts = np.split(entries, ends[:-1])
    matrices = tuple(part.reshape(side, side) for part, side in zip(parts, sides, strict=True))
    return Transform(matrices[:4], matrices[4:])


def read_layout(meta: Mapping[str, Any], transform: Transform) -> Layout:
    shape, chunk, band = (meta.get(name) for name in ("shape", "chunk", "band"))
    _require(
        isinstance(shape, list) and len(shape) in (3, 4) and all(map(_is_size, shape)), "shape"
    )
    _require(_is_size(chunk) and _is_size(band), "chunk or band")
    layout = Layout(tuple(meta["shape"]), meta["chunk"], meta["band"])
    values = math.prod(layout.image)
    _require(values <= LARGEST_IMAGE, "shape")
    _require(layout.chunk == 1 or layout.chunk * values <= LARGEST_CHUNK, "chunk")
    grid = transform.grid((layout.chunk, layout.band, layout.image[1]))
    _require(math.prod(grid) * math.prod(transform.tile) <= LONGEST_PAGE, "band")
    _require(transform.tile[3] == layout.image[2], "tile")
    _require(layout.chunk >= transform.tile[0] and layout.band >= transform.tile[1], "tile")
    _require(not meta.get("mean_step") or values <= LARGEST_MEAN, "mean image")
    return layout


def read_scheme(meta: Mapping[str, Any], transform: Transform) -> Scheme:
    _require(meta.get("dtype") in DTYPES, "dtype")
    for name in NUMBERS:
        number = meta.get(name)
        _require(isinstance(number, int | float) and abs(number) <= LARGEST_NUMBER, name)
    numbers = {name: float(meta[name]) for name in NUMBERS}
    scheme = Scheme(np.dtype(meta["dtype"]), transform=transform, **numbers)
    lowest, highest = exact_range(scheme.dtype)
    _require(lowest <= scheme.low <= scheme.high <= highest, "range")
    return scheme


def exact_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The pixels of a dtype that float64 holds exactly, and can subtract."""
    if dtype.kind == "f":
        largest = min(float(np.finfo(dtype).max), 1e200)
        return -largest, largest
    if dtype.kind == "b":
        return 0, 1
    return max(np.iinfo(dtype).min, -(2**51)), min(np.iinfo(dtype).max, 2**51)


def _is_size(value: object) -> bool:
    return type(value) is int and 0 < value < 2**53


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} is missing, impossible or past the format's limits")
