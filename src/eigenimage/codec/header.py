"""What a compressed file says of itself, and the limits on what it may say."""

import json
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.sizes import spans
from ..io.container import MAX_MANIFEST_BYTES, to_json
from .scheme import Scheme
from .streams import LONGEST_PAGE, Cursor, pack_numbers
from .transform import LONGEST_SIDE, ONE, Shape, Transform

KIND = "compressed"
VERSION = 2
HEADER, MODEL = KIND, "model"
"""The first members. A file that is cut short is known by the name of its first."""
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = ("low", "high", "offset", "step", "mean_step")

# Blank images take almost no bytes, so a file's size sets no bound on what it would allocate.
LARGEST_IMAGE = 2**28
LARGEST_CHUNK = 2**24
"""Values in a chunk of more than one image."""
LONGEST_ROW = 2**17
"""Values in a row, and rows in an image."""
MOST_BANDS = 2**9
LARGEST_MEAN = 2**22
LARGEST_NUMBER = 1e250
LARGEST_ENTRY = 4 * ONE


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


def pack_header(layout: Layout, scheme: Scheme, notes: Mapping[str, Any]) -> bytes:
    numbers = {name: float(getattr(scheme, name)) for name in NUMBERS}
    pixels = {"dtype": scheme.dtype.name, "whole": scheme.whole, **numbers}
    curve = {"curve": scheme.curve} if scheme.curve else {}
    fields = {"version": VERSION, **vars(layout), **pixels, **curve, **notes}
    return zlib.compress(to_json(fields).encode(), 9)


def read_header(data: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(zlib.decompressobj().decompress(data, MAX_MANIFEST_BYTES))
    except (zlib.error, ValueError, RecursionError) as error:
        raise ValueError("it is not deflated JSON") from error
    _require(isinstance(fields, dict) and fields.get("version") == VERSION, "version")
    return dict(fields)


def pack_transform(transform: Transform) -> bytes:
    matrices = (*transform.bases, *transform.post_filters)
    entries = np.concatenate([matrix.ravel() for matrix in matrices])
    return bytes(map(len, matrices)) + pack_numbers(entries + LARGEST_ENTRY)


def read_transform(cursor: Cursor) -> Transform:
    sides = list(cursor.take(6))
    tile, post_filters = sides[:4], sides[4:]
    _require(all(1 <= side <= LONGEST_SIDE for side in tile), "tile")
    _require(
        all(s % 2 == 0 and s <= side for s, side in zip(post_filters, tile[1:3], strict=True)),
        "post-filter",
    )
    ends = np.cumsum(np.square(sides))
    entries = cursor.numbers(ends[-1], below=2 * LARGEST_ENTRY).astype(np.int64) - LARGEST_ENTRY
    parts = np.split(entries, ends[:-1])
    matrices = tuple(part.reshape(side, side) for part, side in zip(parts, sides, strict=True))
    return Transform(matrices[:4], matrices[4:])


def read_layout(meta: Mapping[str, Any], transform: Transform) -> Layout:
    shape: Any = meta.get("shape")
    _require(isinstance(shape, list) and len(shape) in (3, 4), "shape")
    _require(all(map(_is_size, shape)) and fits(shape[1:]), "shape")
    _require(_is_size(meta.get("chunk")) and _is_size(meta.get("band")), "chunk or band")
    layout = Layout(tuple(shape), meta["chunk"], meta["band"])
    rows, columns, channels = layout.image
    _require(layout.chunk == 1 or layout.chunk * math.prod(shape[1:]) <= LARGEST_CHUNK, "chunk")
    grid = transform.grid((layout.chunk, layout.band, columns))
    _require(math.prod(grid) * math.prod(transform.tile) <= LONGEST_PAGE, "band")
    _require(rows <= MOST_BANDS * layout.band, "band")
    _require(transform.tile[3] == channels, "tile")
    _require(not meta.get("mean_step") or math.prod(shape[1:]) <= LARGEST_MEAN, "mean image")
    return layout


def fits(image: Sequence[int]) -> bool:
    """Whether the format can hold images of this shape."""
    return math.prod(image) <= LARGEST_IMAGE and max(image[0], math.prod(image[1:])) <= LONGEST_ROW


def read_scheme(meta: Mapping[str, Any], transform: Transform) -> Scheme:
    _require(meta.get("dtype") in DTYPES, "dtype")
    _require(isinstance(meta.get("whole"), bool), "whole")
    numbers = {name: read_number(meta.get(name), name) for name in NUMBERS}
    pairs: Any = meta.get("curve", [(1, 0, 0)] * transform.tile[3])
    _require(isinstance(pairs, list) and len(pairs) == transform.tile[3], "curve")
    curve = tuple(tuple(read_number(x, "curve") for x in (a, b, c)) for a, b, c in pairs)
    scheme = Scheme(
        np.dtype(meta["dtype"]),
        transform=transform,
        whole=meta["whole"],
        curve=curve if "curve" in meta else (),
        **numbers,
    )
    lowest, highest = exact_range(scheme.dtype)
    _require(lowest <= scheme.low <= scheme.high <= highest, "range")
    return scheme


def read_number(number: Any, name: str) -> float:
    _require(isinstance(number, int | float) and abs(number) <= LARGEST_NUMBER, name)
    return float(number)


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
        raise ValueError(f"{what!r} is missing, impossible or past the format's limits")
