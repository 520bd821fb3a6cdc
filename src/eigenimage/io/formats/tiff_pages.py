"""The pages of a TIFF as a lazy stack, shown as a viewer would show them."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFrame, TiffPage

from ...core.stack import size_text
from ..checks import blame, check_image
from ..lazy import LazyStack
from ..pixels import Pixels, Preparation, grey_if_neutral, upright, without_alpha
from ..raw import read_into

_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CFA)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class Style:
    """How a page's samples are stored, and what turns them into an image."""

    stored: tuple[int, int, int, int, int]
    """Separate samples, depth, height, width and interleaved samples."""
    dtype: np.dtype[Any]
    bits: int
    inverted: bool
    palette: bytes | None
    alpha: bool
    orientation: int

    @classmethod
    def of(cls, page: Any) -> "Style":
        check_image([size for size in page.shaped if size != 1])
        kind = page.photometric
        known = (*_GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
        if kind not in known and not (kind == PHOTOMETRIC.YCBCR and page.compression in (6, 7)):
            raise ValueError(f"its colours are {getattr(kind, 'name', kind)}. Save it as RGB.")
        if page.dtype is None or page.dtype.kind == "c" or page.imagedepth > 1:
            raise ValueError("its pages are not flat images of real numbers.")
        # In ImageJ's files a palette is a way to display measurements, which are what we want.
        measured = page.parent.is_imagej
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
        elif self.dtype.kind in "bu":
            images = self._levels(images)
        return upright(images, self.orientation)

    def _levels(self, images: Pixels) -> Pixels:
        white = 2**self.bits - 1
        if self.bits < 8:  # Spread over 0..255, as in PNG.
            images, white = (images.astype(np.uint16) * 255 // white).astype(np.uint8), 255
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


class PageStack(LazyStack):
    """Pages, by where they lie: their pixels if those are uncompressed, else their tags."""

    def __init__(self, path: Path, style: Style, offsets: Sequence[int], raw: bool) -> None:
        blank = style.blank()
        super().__init__((len(offsets), *blank.shape[1:]), blank.dtype, paths=[path])
        self._style, self._offsets, self._raw = style, offsets, raw

    def read(self, start: int, stop: int) -> Pixels:
        path, offsets = self.paths[0], self._offsets[start:stop]
        pages = np.empty((len(offsets), *self._style.stored), self._style.dtype)
        with blame(path):
            if self._raw:
                self._read_raw(pages, offsets)
            else:
                self._decode(pages, offsets)
            return self._style.show(pages).astype(self.dtype, order="C", copy=False)

    def _decode(self, pages: Pixels, offsets: Sequence[int]) -> None:
        with _reopen(self.paths[0]) as file:
            model = _page_at(file, offsets[0])
            for page, offset in zip(pages, offsets, strict=True):
                page[...] = decode_page(TiffFrame(file, 1, offset=offset, keyframe=model))

    def _read_raw(self, pages: Pixels, offsets: Sequence[int]) -> None:
        with self.paths[0].open("rb") as file:
            if isinstance(offsets, range):
                read_into(pages, file, offsets[0])
            else:
                for page, offset in zip(pages, offsets, strict=True):
                    read_into(page, file, offset)


class MixedPageStack(LazyStack):
    """Pages that are stored in different ways, or that only the preparation makes alike."""

    def __init__(self, path: Path, blank: Pixels, offsets: Sequence[int], preparation: Preparation):
        super().__init__((len(offsets), *blank.shape[1:]), blank.dtype, paths=[path])
        self.preparation, self._offsets = preparation, offsets

    def read(self, start: int, stop: int) -> Pixels:
        with blame(self.paths[0]), _reopen(self.paths[0]) as file:
            pages = (_page_at(file, offset) for offset in self._offsets[start:stop])
            images = [self.preparation.apply(Style.of(p).show(decode_page(p))) for p in pages]
        return np.concatenate(images, dtype=self.dtype)


def _reopen(path: Path) -> TiffFile:
    # A handle of its own makes each read safe on any thread and in any process.
    return TiffFile(path, is_scanimage=False)


def _page_at(file: TiffFile, offset: int) -> TiffPage:
    file.filehandle.seek(offset)
    return TiffPage(file, index=1)


def scan_pages(path: Path, pages: Iterable[Any], preparation: Preparation) -> LazyStack:
    """Check that pages are alike, keeping nothing of each but two offsets."""
    tags, pixels, raw, model = array("q"), array("q"), True, None
    styles: dict[Style, int] = {}
    encodings = set()
    for page in pages:
        if page.keyframe is not model:
            model = page.keyframe
            styles.setdefault(Style.of(model), len(tags))
            encodings.add(model.hash)
        raw = raw and model.is_final and page.is_contiguous
        tags.append(page.offset)
        pixels.append(page.dataoffsets[0])
    first = next(iter(styles))
    if len(styles) == len(encodings) == 1:
        return PageStack(path, first, pixels if raw else tags, raw)
    shape, dtype = preparation.shape_of(first.blank().shape), first.blank().dtype
    for style, number in styles.items():
        other = style.blank()
        if preparation.shape_of(other.shape) != shape or other.dtype != dtype:
            size = f"{shape[1]}x{shape[2]}"
            advice = "--grey" if other.ndim != len(shape) else f"--resize {size}"
            raise ValueError(
                f"page {number + 1} is {size_text(other.shape[1:])} {other.dtype}, but page 1 is "
                f"{size_text(shape[1:])} {dtype}. Pick a series with --key 0"
                + (f", or pass {advice}." if other.dtype == dtype else ".")
            )
    return MixedPageStack(path, np.empty(shape, dtype), tags, preparation)
