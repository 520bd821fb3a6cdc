"""TIFF: multi-page, ImageJ, OME in one file or many, and ScanImage."""

import io
import json
import logging
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile

from ...core.arrays import to_host
from ...core.axes import Dimension
from ...core.pixels import Pixels
from ...core.sources import Source
from ...core.stack import Stack
from ..joining import Picked
from ..options import ReadOptions, arrange
from ..raw import RawArray
from ..stream import ATTRIBUTE
from . import tiff_metadata as stated
from .tiff_pages import PageFormat, RawPages, decode_page, open_file, scan_pages
from .tiff_writing import NOTES_TAG, encode, write

__all__ = ["encode", "write"]


def open_stack(path: Path, options: ReadOptions) -> Stack:
    with open_file(path) as file:
        if options.key != "pages":
            _require_whole(file)
        if options.key == "pages" or (elsewhere := stated.ome_metadata_file(file)) is None:
            return _open(file, options)
    if not elsewhere.is_file():
        raise ValueError(
            f"it is one file of an OME set that {elsewhere.name} describes, and that is missing. "
            "To read this file's pages alone, pass --key pages."
        )
    is_xml = not elsewhere.suffix.lower().startswith(".tif")
    xml = elsewhere.read_text("utf-8-sig") if is_xml else None
    with TiffFile(path if is_xml else elsewhere, omexml=xml) as file:
        stack = _open(file, options)
    return stack.annotated(files=(elsewhere, *stack.metadata.files))


def _open(file: Any, options: ReadOptions) -> Stack:
    series, own = _choose_series(file, options.key), _own_notes(file)
    if series is None:
        pages, files = scan_pages(_full_size_pages(file), options.preparation)
        leading = [("I", pages.shape[0])]
        if stated.is_scanimage(file) and options.key is None:
            channels = stated.scanimage_channels(file)
            if pages.shape[0] % channels:
                raise ValueError(
                    f"it is cut short: its last frame lacks some of {channels} channels."
                )
            leading = [("T", pages.shape[0] // channels), ("C", channels)]
    elif series.kind == "shaped" and series.axes == "SYX" and "axes" not in series[0].description:
        # Left to itself, tifffile marks an array of three or four grey frames as one RGB page.
        return arrange(decode_page(series[0]).reshape(series.shape), options, "nhw")
    else:
        pages, files = _pages_of(file, series, options)
        leading = _leading(series)
    leading = [(letter, size) for letter, size in leading if size > 1]
    if len(leading) > 1 and not (options.axes or own) and {*"QI"} & {x for x, _ in leading}:
        raise _unlabelled(leading, len(pages.shape))
    known = stated.of(file, series)
    letters = [*(letter for letter, _ in leading), "Y", "X"]
    dimensions = [known.dimension(letter) for letter in letters]
    page_format = PageFormat.of(file.pages.first if series is None else series.keyframe)
    dimensions += [Dimension("s" if page_format.is_colour else "c")][: len(pages.shape) - 3]
    # Writers told nothing call a plain stack's images channels, so alone those count images.
    is_one_image = len(pages.shape) == 4 if not leading else known.shows_channels or "grid" in own
    axes = None
    if is_one_image and letters[:-2] in ([], ["C"]) and len(dimensions) == 3:
        axes = "chw" if leading else "hwc"
    grid = _Grid(pages, tuple(size for _, size in leading))
    stack = arrange(grid, options, axes, dimensions, notes=own, channel_names=known.channel_names)
    if stack.shape == pages.shape and len(leading) == 1 and not options.axes:
        stack = replace(stack, source=pages)  # the same images, with no copy on the way
        if known.may_show_channels:
            _say_taken_for_images(len(stack))
    were_resized = pages.shape[1:3] != page_format.blank().shape[1:3]
    if were_resized:
        stack = stack.annotated(pixel_size=None)
    if stated.is_scanimage(file) and options == ReadOptions(preparation=options.preparation):
        stack = stack.annotated(axes=stated.scanimage_grid(file, len(stack)))
    return stack.annotated(files=(*files, *(other for other in known.files if other.is_file())))


@cache
def _say_taken_for_images(count: int) -> None:
    logging.getLogger("eigenimage").warning(
        f"A TIFF's {count} planes were read as {count} images, since tifffile calls any stack's "
        "images channels. If they are the channels of one image, pass --axes chw."
    )


def with_volumes(stack: Stack, first: Path) -> Stack:
    """ScanImage starts a new file in mid-volume, so its depths show only in the whole run."""
    with open_file(first) as file:
        axes = stated.scanimage_grid(file, len(stack)) if stated.is_scanimage(file) else None
    return stack.annotated(axes=axes) if axes else stack


def is_one_picture(path: Path) -> bool:
    with open_file(path) as file:
        is_stack = len(list(islice(_full_size_pages(file), 2))) > 1 or _images_stated(file) > 1
        is_in_set = file.is_ome and (stated.ome_metadata_file(file) or file.series[0].is_multifile)
        return not (is_stack or is_in_set)


def _images_stated(file: Any) -> int:
    """ImageJ may describe only the first page of a stack."""
    return int((file.imagej_metadata or {}).get("images", 1))


def _own_notes(file: Any) -> dict[str, Any]:
    text = file.pages.first.tags.valueof(NOTES_TAG)
    if isinstance(text, str) and text.startswith(f'{{"{ATTRIBUTE}"'):
        return dict(json.loads(text)[ATTRIBUTE])
    return dict((file.shaped_metadata or [{}])[0].get(ATTRIBUTE, {}))


def _require_whole(file: Any) -> None:
    """tifffile only logs a broken chain of pages, and gives those before the break."""
    count = len(file.pages)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if not count or any(file.filehandle.read(file.tiff.offsetsize) or b"?"):
        advice = " To read the pages before the break, pass --key pages." if count else ""
        raise ValueError(f"it is damaged or cut short after page {count}.{advice}")
    page, images = file.pages.first, _images_stated(file)
    if count == 1 and images > page.samplesperpixel and page.is_final:
        RawArray(Path(file.filehandle.path), page.dataoffsets[0], (images, *page.shape), page.dtype)


def _choose_series(file: Any, key: str | None) -> Any:
    """Return the series that holds the stack, or None if the pages in order do."""
    if key == "pages" or (
        key is None and (stated.is_scanimage(file) or not file.flags - {"uniform"})
    ):
        return None
    every = file.series
    if file.is_ome and every[0].kind == "generic" and stated.of(file, None).files:
        raise ValueError(
            "the files of its OME set are missing. To read it alone, pass --key pages."
        )
    if key is None and len(every) == 1:
        return None if every[0].kind in ("generic", "uniform") else every[0]
    is_flat = all(len(_leading(s)) < 2 and not (s.is_truncated or s.is_multifile) for s in every)
    if key is None and is_flat and len(stated.of(file, None).files) < 2:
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


def _leading(series: Any) -> list[tuple[str, int]]:
    """The letters and lengths of the axes along which a series' pages lie."""
    long = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
    return long[: len(long) - sum(size > 1 for size in series.keyframe.shape)]


def _pages_of(file: Any, series: Any, options: ReadOptions) -> tuple[Source, list[Path]]:
    page = series.keyframe
    count = series.size // page.size
    if series.dataoffset is not None and not series.is_multifile:
        path = Path(page.parent.filehandle.path)
        RawArray(path, series.dataoffset, (count, *page.shape), page.dtype)  # Checks the length.
        offsets = range(series.dataoffset, series.dataoffset + series.nbytes, page.nbytes)
        return RawPages(path, PageFormat.of(page), offsets), [path]
    if len(series) != count or any(frame is None for frame in series):
        lost = [other.name for other in stated.of(file, None).files if not other.is_file()]
        where = f", perhaps with {lost[0]}, which is not beside it" if lost else ""
        raise ValueError(
            f"some of its {count} pages are missing{where}. To read those that it has, in order, "
            "pass --key pages."
        )
    return scan_pages(series, options.preparation)


def _unlabelled(leading: list[tuple[str, int]], ndim: int) -> ValueError:
    image = "hwc"[: ndim - 1]
    lengths = " × ".join(str(size) for _, size in leading)
    one = ",".join(["n", *"0" * (len(leading) - 1), *image])
    return ValueError(
        f"its pages lie along {lengths} axes that it does not name. Pass --axes "
        f"{'n' * len(leading)}{image} for every plane, or --axes {one} for one position along the "
        "other axes; t, z and c name time, depth and channels."
    )


@dataclass(frozen=True)
class _Grid:
    """Pages laid out along the axes of a hyperstack."""

    pages: Source
    lengths: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.lengths, *self.pages.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pages.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> Pixels:
        depth = len(self.lengths)
        runs = [np.arange(*at.indices(size)) for at, size in zip(index, self.lengths, strict=False)]
        numbers = np.ravel_multi_index(np.ix_(*runs), self.lengths) if depth else np.intp(0)
        pages = to_host(Picked(self.pages, np.ravel(numbers)).read(slice(0, numbers.size)))
        return pages.reshape(*numbers.shape, *pages.shape[1:])[
            (slice(None),) * depth + index[depth:]
        ]


def pixel_size_of(data: bytes) -> tuple[float | None, float | None]:
    with TiffFile(io.BytesIO(data), _multifile=False) as file:
        known = stated.of(file, None)
    return known.dimension("Y").step, known.dimension("X").step


def decode(data: bytes) -> Pixels:
    """Decode a TIFF that is one image among many files."""
    with TiffFile(io.BytesIO(data)) as file:
        page, *others = islice(_full_size_pages(file), 2)
        if others or (page.is_imagej and _images_stated(file) > 1):
            raise ValueError("it is a stack, among files that are single pictures.")
        return PageFormat.of(page).show(decode_page(page))


def declares_grey(head: bytes) -> bool:
    try:
        with TiffFile(io.BytesIO(head)) as file:
            return PageFormat.of(file.pages.first).blank().ndim == 3
    except ValueError, IndexError, struct.error:  # The tags lie further on.
        return False
