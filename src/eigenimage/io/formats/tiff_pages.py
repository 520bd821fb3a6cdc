"""The pages of a TIFF as a lazy stack, shown as a viewer would show them."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from ...core.pixels import Pixels
from ...core.preparation import Preparation
from ...core.sizes import size_text
from ...core.sources import Source
from ..checks import check_image
from ..joining import Joined
from ..pixels import grey_if_neutral, upright, without_alpha
from ..raw import read_into

_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CFA)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class PageFormat:
    """How a page's samples are stored, and what turns them into an image."""

    stored: tuple[int, int, int, int, int]
    """Separate samples, depth, height, width and interleaved samples."""
    dtype: np.dtype[Any]
    bits: int
    inverted: bool
    palette: bytes | None
    alpha: bool
    orientation: int
    is_colour: bool
    """Whether its samples are red, green and blue."""
    is_shifted: bool
    """ImageJ stores signed 16-bit values plus 32,768, with a calibration that takes it off."""

    @classmethod
    def of(cls, page: Any) -> PageFormat:
        check_image([size for size in page.shaped if size != 1])
        kind = page.photometric
        known = (*_GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
        if kind not in known and not (kind == PHOTOMETRIC.YCBCR and page.compression in (6, 7)):
            raise ValueError(f"its colours are {getattr(kind, 'name', kind)}. Save it as RGB.")
        if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
            raise ValueError("its pages are not flat images of real numbers.")
        # In ImageJ's files a palette is a way to display measurements, which are what we want.
        measured = page.parent.is_imagej
        fields = page.parent.imagej_metadata if measured else {}
        calibration = [fields.get(key) for key in ("cf", "c0", "c1")]
        tag = page.tags.get("Orientation")
        return cls(
            page.shaped,
            page.dtype.newbyteorder(page.parent.byteorder),
            page.bitspersample,
            inverted=kind == PHOTOMETRIC.MINISWHITE
            and "PhotometricInterpretation" in page.tags
            and not measured,
            palette=_palette(page) if kind == PHOTOMETRIC.PALETTE and not measured else None,
            alpha=any(extra in _ALPHAS for extra in page.extrasamples[-1:]),
            orientation=int(tag.value) if tag else 1,
            is_colour=kind not in _GREYS,
            is_shifted=page.dtype == np.uint16 and calibration == [0, -32768, 1],
        )

    def show(self, pages: Pixels) -> Pixels:
        """Turn a block of stored pages into images."""
        planes, _, height, width, samples = self.stored
        images = np.moveaxis(pages.reshape(-1, planes, height, width, samples), 1, 3)
        images = images.reshape(-1, height, width, planes * samples)
        if self.alpha:
            images = without_alpha(images)
        elif images.shape[3] == 1:
            images = images[..., 0]
        if self.palette is not None:
            colours = np.frombuffer(self.palette, np.uint8).reshape(1, 1, -1, 3)
            images = np.take(grey_if_neutral(colours)[0, 0], images, axis=0)
        elif self.is_shifted:
            images = (images ^ 0x8000).view(np.int16)
        elif self.dtype.kind in "bu":
            images = self._levels(images)
        return upright(images, self.orientation)

    @property
    def is_plain(self) -> bool:
        """Whether showing changes nothing."""
        is_changed = self.inverted or self.palette or self.alpha or self.is_shifted
        return not is_changed and self.bits >= 8 and self.stored[0] == self.orientation == 1

    def _levels(self, images: Pixels) -> Pixels:
        white = 2**self.bits - 1
        if self.bits < 8:  # Spread over 0..255, as in PNG.
            images = (images.astype(np.uint16) * 255 // white).astype(np.uint8)
            white = 255
        return white - images if self.inverted else images

    def blank(self) -> Pixels:
        """No images, but with the shape and dtype that images have."""
        return self.show(np.empty((0, *self.stored), self.dtype))


def _palette(page: Any) -> bytes:
    colours = page.colormap.T
    return bytes((colours >> 8 if colours.max() > 255 else colours).astype(np.uint8).tobytes())


def decode_page(page: Any) -> Pixels:
    """Return a page's stored samples. tifffile would fill absent strips with zeros."""
    ends = [a + b for a, b in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if not ends or max(ends) > page.parent.filehandle.size:
        raise ValueError("it is cut short.")
    return np.asarray(page.asarray(squeeze=False, maxworkers=1))


class _Pages(Source):
    def __init__(self, path: Path, page_format: PageFormat, count: int) -> None:
        super().__init__((count, *page_format.blank().shape[1:]), page_format.blank().dtype)
        self._path, self._format = path, page_format

    def fill(self, out: Pixels, span: slice) -> None:
        shape = (len(out), *self._format.stored)
        # Most pages are stored as they are shown, and can go straight to their place.
        is_direct = (
            out.flags.c_contiguous
            and out.dtype == self._format.dtype
            and out.size == math.prod(shape)
        )
        pages = (
            out.reshape(shape)
            if is_direct and self._format.is_plain
            else np.empty(shape, self._format.dtype)
        )
        self._fill_stored(pages, span)
        if not np.may_share_memory(pages, out):
            out[...] = self._format.show(pages)

    def _fill_stored(self, pages: Pixels, span: slice) -> None:
        raise NotImplementedError


class RawPages(_Pages):
    """Uncompressed pages, by where their pixels lie."""

    def __init__(self, path: Path, page_format: PageFormat, offsets: Sequence[int]) -> None:
        super().__init__(path, page_format, len(offsets))
        self._offsets = offsets

    def _fill_stored(self, pages: Pixels, span: slice) -> None:
        offsets = self._offsets[span]
        with self._path.open("rb") as file:
            if isinstance(offsets, range):
                read_into(pages, file, offsets[0])
            else:
                for page, offset in zip(pages, offsets, strict=True):
                    read_into(page, file, offset)


class CodedPages(_Pages):
    """Pages that are all coded as the one whose tags lie at `model`, by their strips or tiles."""

    def __init__(self, path: Path, page_format: PageFormat, model: int, segments: Pixels) -> None:
        super().__init__(path, page_format, len(segments))
        self._model, self._segments = model, segments

    def _fill_stored(self, pages: Pixels, span: slice) -> None:
        with open_file(self._path) as file:
            model = _page_at(file, self._model)
            tables = {"jpegtables": model.jpegtables, "jpegheader": model.jpegheader}
            for page, segments in zip(pages, self._segments[span].tolist(), strict=True):
                for index, (offset, size) in enumerate(segments):
                    file.filehandle.seek(offset)
                    if not size or len(data := file.filehandle.read(size)) < size:
                        raise ValueError("it is cut short.")
                    values, (plane, z, y, x, _), _ = model.decode(data, index, **tables)
                    place = page[plane, z:, y : y + values.shape[1], x : x + values.shape[2]]
                    place[...] = values[:, : place.shape[1], : place.shape[2]]


class MixedPages(Source):
    """Pages that are stored in different ways, or that only the preparation makes alike."""

    def __init__(self, path: Path, blank: Pixels, offsets: Sequence[int], preparation: Preparation):
        super().__init__((len(offsets), *blank.shape[1:]), blank.dtype)
        self._path, self._preparation, self._offsets = path, preparation, offsets

    def fill(self, out: Pixels, span: slice) -> None:
        with open_file(self._path) as file:
            for image, offset in zip(out, self._offsets[span], strict=True):
                page = _page_at(file, offset)
                image[...] = self._preparation.apply(PageFormat.of(page).show(decode_page(page)))[0]


def open_file(path: Path) -> TiffFile:
    """A handle of its own makes each read safe on any thread and in any process.

    Taking it for ScanImage's, tifffile would compute its pages from its size and not read them.
    """
    return TiffFile(path, is_scanimage=False)


def _page_at(file: TiffFile, offset: int) -> Any:
    file.filehandle.seek(offset)
    return TiffPage(file, index=1)


def scan_pages(pages: Iterable[Any], preparation: Preparation) -> tuple[Source, list[Path]]:
    """The pages as one source, and the files that they lie in."""
    runs = groupby(pages, lambda page: page.parent.filehandle.path)
    parts = [(Path(path), _scan(Path(path), run, preparation)) for path, run in runs]
    for path, part in parts:
        if (part.shape[1:], part.dtype) != (parts[0][1].shape[1:], parts[0][1].dtype):
            raise ValueError(f"the pages of {path.name} are unlike those of {parts[0][0].name}.")
    source = Joined([part for _, part in parts]) if len(parts) > 1 else parts[0][1]
    return source, [path for path, _ in parts]


def _scan(path: Path, pages: Iterable[Any], preparation: Preparation) -> Source:
    """Check that pages are alike, keeping nothing of each but where it lies."""
    tags, segments, raw, model = array("q"), array("q"), True, None
    starts = array("q")
    formats: dict[PageFormat, int] = {}
    encodings = set()
    for page in pages:
        if page.keyframe is not model:
            model = page.keyframe
            formats.setdefault(PageFormat.of(model), len(tags))
            encodings.add((model.hash, model.jpegtables, len(page.dataoffsets)))
        raw = raw and model.is_final and page.is_contiguous
        tags.append(page.offset)
        starts.append(page.dataoffsets[0])
        segments.extend(chain(*zip(page.dataoffsets, page.databytecounts, strict=True)))
    first = next(iter(formats))
    if len(formats) == len(encodings) == 1:
        if raw:
            return RawPages(path, first, starts)
        return CodedPages(path, first, tags[0], np.reshape(segments, (len(tags), -1, 2)))
    shape = preparation.shape_of(first.blank().shape)
    dtype = first.blank().dtype
    for page_format, number in formats.items():
        other = page_format.blank()
        if preparation.shape_of(other.shape) != shape or other.dtype != dtype:
            size = f"{shape[1]}x{shape[2]}"
            advice = "--grey" if other.ndim != len(shape) else f"--resize {size}"
            raise ValueError(
                f"page {number + 1} is {size_text(other.shape[1:])} {other.dtype}, but page 1 is "
                f"{size_text(shape[1:])} {dtype}. Pick a series with --key 0"
                + (f", or pass {advice}." if other.dtype == dtype else ".")
            )
    return MixedPages(path, np.empty(shape, dtype), tags, preparation)
