"""TIFF: multi-page, ImageJ and OME."""

import io
import math
import re
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import unescape
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ..layout import Layout, arrange
from ..lazy import LazyStack
from ..pixels import Pixels
from ..raw import RawArray
from ..stream import ATTRIBUTE, Stream
from .tiff_pages import PageStack, Style, decode_page, scan_pages

MOST_DIRECTORIES = 250_000
"""tifffile builds the pages' directories in memory, so longer stacks get one for all pages."""

_MICROMETRES = {
    "Å": 1e-4,
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "inch": 25400.0,
} | dict.fromkeys(["µm", "μm", "um", "micron", "microns", "\\u00B5m"], 1.0)


def open_stack(path: Path, layout: Layout) -> LazyStack:
    with tifffile.TiffFile(path, _multifile=False) as file:
        if layout.key != "pages":
            _require_whole(file)
        series = _choose_series(file, layout.key)
        if series is None:
            pages = scan_pages(path, _full_size_pages(file), layout.preparation)
            stack = _arranged(pages, (len(pages),), "I", layout)
        else:
            stack = _open_series(path, series, layout)
        if not stack.preparation.resize:
            stack.annotate(pixel_size=_pixel_size(file))
        if series is not None and series.kind == "shaped" and not layout.axes:
            stack.annotate(**(file.shaped_metadata or [{}])[0].get(ATTRIBUTE, {}))
        return stack


def _require_whole(file: Any) -> None:
    """tifffile only logs a broken chain of pages, and gives those before the break."""
    count = len(file.pages)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if not count or any(file.filehandle.read(file.tiff.offsetsize) or b"?"):
        advice = " To read the pages before the break, pass --key pages." if count else ""
        raise ValueError(f"it is damaged or cut short after page {count}.{advice}")
    if file.is_imagej and count == 1:
        page, images = file.pages.first, file.imagej_metadata.get("images", 1)
        if images > page.samplesperpixel and page.is_final:
            RawArray(
                Path(file.filehandle.path), page.dataoffsets[0], (images, *page.shape), page.dtype
            )


def _choose_series(file: Any, key: str | None) -> Any:
    """Return the series that holds the stack, or None if the pages in order do."""
    if key == "pages" or (key is None and not file.flags - {"uniform"}):
        return None
    every = file.series
    if key is None and len(every) == 1:
        return None if every[0].kind in ("generic", "uniform") else every[0]
    if key is None and all(len(_leading(s)[0]) < 2 and not s.is_truncated for s in every):
        return None
    if key is None or not key.isdigit() or int(key) >= len(every):
        listing = ", ".join(f"{number} {s.shape}" for number, s in enumerate(every[:20]))
        raise ValueError(f"it holds the series {listing}. Pick one with --key.")
    return every[int(key)]


def _full_size_pages(file: Any) -> Iterator[Any]:
    """Every page but thumbnails and masks."""
    file.pages.cache = False
    file.pages.useframes = False
    for number, page in enumerate(file.pages):
        if number == 0 or not (page.aspage().is_reduced or page.aspage().is_mask):
            yield page.aspage()


def _leading(series: Any) -> tuple[tuple[int, ...], str]:
    """The lengths and letters of the axes along which a series' pages lie."""
    long = [(size, axis) for size, axis in zip(series.shape, series.axes, strict=True) if size > 1]
    pages = long[: len(long) - sum(size > 1 for size in series.keyframe.shape)]
    return tuple(size for size, _ in pages), "".join(axis for _, axis in pages)


def _open_series(path: Path, series: Any, layout: Layout) -> LazyStack:
    style, page = Style.of(series.keyframe), series.keyframe
    if series.kind == "shaped" and series.axes == "SYX" and "axes" not in page.description:
        # Left to itself, tifffile marks an array of three or four grey frames as one RGB page.
        return arrange(decode_page(page).reshape(series.shape), path, layout, "nhw")
    count = series.size // page.size
    if series.dataoffset is not None:
        RawArray(path, series.dataoffset, (count, *page.shape), page.dtype)  # Checks the length.
        offsets = range(series.dataoffset, series.dataoffset + series.nbytes, page.nbytes)
        pages: LazyStack = PageStack(path, style, offsets, raw=True)
    elif len(series) != count or any(frame is None for frame in series):
        raise ValueError(
            f"some of its {count} pages are missing, or lie in other files. To read those that "
            "it has, in order, pass --key pages."
        )
    else:
        pages = scan_pages(path, series, layout.preparation)
    return _arranged(pages, *_leading(series), layout)


def _arranged(
    pages: LazyStack, lengths: tuple[int, ...], letters: str, layout: Layout
) -> LazyStack:
    if layout.axes:
        grid = _Grid(pages, tuple(size for size in lengths if size > 1))
        return arrange(grid, pages.paths[0], layout)
    if len(lengths) > 1:
        image = "hwc"[: pages.ndim - 1]
        axes = ", ".join(
            f"{letter} ({size})" for letter, size in zip(letters, lengths, strict=True)
        )
        one = ",".join(["n", *"0" * (len(lengths) - 1), *image])
        as_channels = " For images with channels, pass --axes nchw." if letters[1:] == "C" else ""
        raise ValueError(
            f"it is a hyperstack with the axes {axes}. Pass --axes {'n' * len(lengths)}{image} "
            f"for every plane, or --axes {one} for one position along the other axes.{as_channels}"
        )
    return pages


@dataclass(frozen=True)
class _Grid:
    """Pages laid out along the axes of a hyperstack."""

    pages: LazyStack
    lengths: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.lengths, *self.pages.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pages.dtype

    @property
    def chunks(self) -> tuple[int, ...]:
        return (*(1 for _ in self.lengths), *self.pages.shape[1:])

    def __getitem__(self, index: tuple[slice, ...]) -> Pixels:
        depth = len(self.lengths)
        numbers = np.arange(len(self.pages)).reshape(self.lengths)[index[:depth]]
        return self.pages[numbers][(slice(None),) * depth + index[depth:]]


def _pixel_size(file: Any) -> tuple[float, float] | None:
    if file.is_ome:
        stated = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', file.ome_metadata)[::-1])
        if "X" in stated and "Y" in stated:
            y, x = (
                float(stated[a]) * _MICROMETRES.get(unescape(stated.get(f"{a}Unit", "µm")), 0)
                for a in "YX"
            )
            return y, x
    page = file.pages.first
    unit = {2: "inch", 3: "cm"}.get(page.resolutionunit, "")
    scale = _MICROMETRES.get((file.imagej_metadata or {}).get("unit", unit))
    across, down = page.resolution
    # 1 and 72 to the inch are what programs write when they know no size.
    if not (scale and across and down) or (unit == "inch" and across in (1, 72)):
        return None
    return scale / down, scale / across


def pixel_size_of(data: bytes) -> tuple[float, float] | None:
    with tifffile.TiffFile(io.BytesIO(data), _multifile=False) as file:
        return _pixel_size(file)


class _Mould(NamedTuple):
    """An uncompressed one-page file, less its pixels."""

    before: bytes
    after: bytes
    size: int
    style: Style


_last_mould: deque[_Mould] = deque(maxlen=1)
"""Files from one camera differ in their pixels alone, and their tags take long to parse."""


def decode(data: bytes) -> Pixels:
    """Decode a TIFF that is one image among many files."""
    for before, after, size, style in _last_mould.copy():
        if len(data) == size and data.startswith(before) and data.endswith(after):
            return style.show(np.frombuffer(data[len(before) : size - len(after)], style.dtype))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page, *others = islice(_full_size_pages(file), 2)
        if others or (page.is_imagej and (file.imagej_metadata or {}).get("images", 1) > 1):
            raise ValueError("it is a stack itself. Read it on its own.")
        style, stored = Style.of(page), decode_page(page)
        if page.is_final:
            start = page.dataoffsets[0]
            _last_mould.append(_Mould(data[:start], data[start + page.nbytes :], len(data), style))
        return style.show(stored)


def declares_grey(head: bytes) -> bool:
    try:
        with tifffile.TiffFile(io.BytesIO(head)) as file:
            return Style.of(file.pages.first).blank().ndim == 3
    except (ValueError, IndexError, struct.error):  # The tags lie further on.
        return False


def encode(image: Pixels, pixel_size: Sequence[float] | None) -> bytes:
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, _storable(image), metadata=None, **_tags(image.shape, pixel_size))
    return buffer.getvalue()


def write(path: Path, stream: Stream) -> None:
    if stream.shape[2:] == (1,):  # tifffile would drop that axis, and join the images.
        raise ValueError("Images one pixel wide cannot go into a TIFF stack. Write a .npy.")
    dtype = _storable(np.empty(0, stream.dtype)).dtype
    count, notes = stream.shape[0], stream.annotations
    # tifffile lays out the tags around room for the pixels, which then go in a block at a time.
    room: Any = tifffile.imwrite(
        path,
        returnoffset=True,
        shape=stream.shape,
        dtype=dtype,
        bigtiff=math.prod(stream.shape) * dtype.itemsize + 256 * count > 2**32 - 2**28,
        truncate=count > MOST_DIRECTORIES,
        metadata={"axes": "IYXS"[: len(stream.shape)], ATTRIBUTE: notes},
        ome=False,
        **_tags(stream.shape[1:], notes.get("pixel_size")),
    )
    with path.open("r+b") as file:
        file.seek(room[0])
        file.writelines(_storable(block).data for block in stream.blocks)


def _storable(pixels: Pixels) -> Pixels:
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def _tags(shape: tuple[int, ...], pixel_size: Sequence[float] | None) -> dict[str, Any]:
    tags: dict[str, Any] = {"photometric": "rgb" if shape[2:] == (3,) else "minisblack"}
    if len(shape) == 3:
        tags["planarconfig"] = "contig"
    if pixel_size:
        # Resolution is a fraction of 32-bit integers; the description has the exact size.
        per_cm = [min(_MICROMETRES["cm"] / side, 2**32 - 1) for side in pixel_size[::-1]]
        tags |= {"resolution": per_cm, "resolutionunit": "CENTIMETER"}
    return tags
