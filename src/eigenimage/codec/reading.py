"""A compressed file as a lazy stack."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from ..core.gaps import Gaps
from ..core.metadata import Axis, Metadata
from ..core.sources import Source
from ..core.stack import Stack
from ..core.threads import map_threads, single_blas_thread
from ..io.checks import UnreadableError
from ..io.container import Container, NewerVersionError
from ..io.paths import StrPath, as_path
from ..io.salvage import Salvage, first_member
from ..io.stamps import Guarded, Stamps
from . import header, version1
from .bands import background_of, decode_band
from .gaps import read_gaps
from .scheme import THREADS
from .streams import Cursor
from .subbands import decode_subbands
from .transform import Numbers


class Compressed(Source):
    """Decodes only the chunks that hold the images asked for."""

    def __init__(self, path: StrPath) -> None:
        self._file = _open(path)
        self._is_first_version = isinstance(self._file, Container) and self._file.version == 1
        packed = b"" if self._is_first_version else self._file.read_bytes(header.HEADER)
        model = Cursor(self._file.read_bytes(header.MODEL))
        with self._blaming("its header", "Restore it from a copy."):
            meta = header.read_header(packed) if packed else cast(Container, self._file).meta
            transform = header.read_transform(model)
            self._layout = header.read_layout(meta, transform)
            self._scheme = header.read_scheme(meta, transform)
            if self._is_first_version:
                self._correction = header.read_number(
                    meta.get("correction_step"), "correction_step"
                )
            shape, chunk = self._layout.shape, self._layout.chunk
            self._stored = sum(name.isdecimal() for name in self._file.names)
            if isinstance(self._file, Container) and self._stored != -(-shape[0] // chunk):
                raise ValueError(f"its chunks do not add up to {shape[0]:,} images")
            super().__init__(shape, self._scheme.dtype)
            self.chunk, self.metadata = chunk, Metadata(files=(self._file.path,)).with_notes(meta)
            self.metadata.check_fits(shape)
            self._backgrounds = [self._read_background(model, rows) for rows in self._layout.bands]
            model.finish()
        # Large chunks go one at a time, and their bands get the threads.
        self.most_threads = THREADS if len(self._backgrounds) < THREADS else 1
        self.missing = None if self._is_first_version else meta.get("missing")
        self._latest: tuple[int, Numbers] | None = None

    def _read_background(self, model: Cursor, rows: slice) -> Numbers:
        if not self._scheme.mean_step:
            return self._scheme.flat_background
        shape = self._layout.band_shape(1, rows)
        transform = self._scheme.transform.for_one_image()
        decode = version1.decode_planes if self._is_first_version else decode_subbands
        return background_of(
            decode(model, transform.tile, transform.grid(shape)), shape, self._scheme
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._file.path,)

    def read(self, span: slice) -> Numbers:
        start, stop = span.start, span.stop
        first, last = start // self.chunk, (stop - 1) // self.chunk
        parts = []
        for index in range(first, last + 1):
            begin = index * self.chunk
            parts.append(self._chunk(index)[max(0, start - begin) : stop - begin])
        return np.concatenate(parts).reshape(-1, *self.shape[1:])

    def _chunk(self, index: int) -> Numbers:
        # A loop over single images would otherwise decode a chunk for each.
        latest = self._latest
        if latest is None or latest[0] != index:
            start = index * self.chunk
            stop = min(self.shape[0], (index + 1) * self.chunk)
            self.check_stored(stop)
            advice = "The other chunks may be sound: restore these images from a copy."
            with self._blaming(f"chunk {index} (images {start} to {stop - 1})", advice):
                latest = self._latest = index, self._decode(self._bytes(index), stop - start)
        return latest[1]

    def check_stored(self, count: int) -> None:
        """Refuse to go past the end of a file that was cut short."""
        if (whole := self._stored * self.chunk) < count:
            first, *inner = self.metadata.axes or [Axis("n", self.shape[0])]
            frames = whole * first.size // self.shape[0] * all(axis.name != "t" for axis in inner)
            advice = f"Take those with --frames 0:{frames}, or restore" if frames else "Restore"
            raise UnreadableError(
                f"{self._file.path} is cut short: {whole:,} of its {self.shape[0]:,} images are "
                f"whole. {advice} it from a copy."
            )

    def _bytes(self, index: int) -> bytes:
        try:
            return self._file.read_bytes(str(index))
        except ValueError as error:
            raise ValueError("it is missing or fails its checksum") from error

    def _parts(self, data: bytes, count: int) -> tuple[list[Cursor], list[tuple[Gaps, Numbers]]]:
        """A chunk's bands; and its missing pixels and its outliers, each with their values."""
        cursor, shape = Cursor(data), (count, *self._layout.image)
        bands = [Cursor(cursor.counted()) for _ in self._backgrounds]
        exact = (
            [] if self._is_first_version or cursor.is_finished else [cursor.counted() for _ in "mo"]
        )
        cursor.finish()
        return bands, [read_gaps(Cursor(each), shape, self.dtype) for each in exact]

    def _decode(self, data: bytes, count: int) -> Numbers:
        parts, exact = self._parts(data, count)
        gaps = exact[0][0] | exact[1][0] if exact else None
        images = np.empty((count, *self._layout.image), self.dtype)

        def decode(band: tuple[slice, Cursor, Numbers]) -> None:
            rows, part, background = band
            shape = self._layout.band_shape(count, rows)
            own = None if gaps is None else gaps[:, rows]
            images[:, rows] = (
                version1.decode_band(part, shape, background, self._scheme, self._correction)
                if self._is_first_version
                else decode_band(part, shape, own, background, self._scheme)
            )
            part.finish()

        bands = zip(self._layout.bands, parts, self._backgrounds, strict=True)
        with single_blas_thread():
            map_threads(decode, bands, THREADS)
        for places, values in exact:
            images[places] = values
        return images

    def gaps(self, index: int) -> Gaps:
        """The missing pixels of one chunk."""
        shape = min(self.chunk, self.shape[0] - index * self.chunk), *self.shape[1:]
        self.check_stored(index * self.chunk + shape[0])
        with self._blaming(f"chunk {index}", "Restore it from a copy."):
            exact = self._parts(self._bytes(index), shape[0])[1]
        return exact[0][0].reshape(shape) if exact else np.zeros(shape, bool)

    @contextmanager
    def _blaming(self, part: str, advice: str) -> Iterator[None]:
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # Only a forged file overflows.
                yield
        except (TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
            raise UnreadableError(
                f"{self._file.path} is damaged in {part}: {cause}. {advice}"
            ) from error


def _open(path: StrPath) -> Container | Salvage:
    try:
        return Container(path, header.KIND)
    except NewerVersionError:
        raise
    except ValueError:
        if first_member(as_path(path)) != header.HEADER:
            raise
        return Salvage(as_path(path))


class _Mask(Source):
    def __init__(self, images: Compressed) -> None:
        super().__init__(images.shape, bool)
        self._images, self.chunk = images, images.chunk

    def read(self, span: slice) -> Numbers:
        first = span.start // self.chunk
        last = (span.stop - 1) // self.chunk
        gaps = np.concat([self._images.gaps(index) for index in range(first, last + 1)])
        return gaps[span.start - first * self.chunk :][: span.stop - span.start]


def open_compressed(path: StrPath) -> Stack:
    """Open a compressed file as a lazy stack, with its metadata."""
    stamps = Stamps([as_path(path).absolute()])
    source = Compressed(path)
    stack = Stack(Guarded(source, as_path(path), stamps), source.metadata)
    if source.missing not in ("mask", "array"):
        return stack
    mask = Guarded(_Mask(source), as_path(path), stamps)
    return stack.annotated(missing=mask, is_masked_array=source.missing == "array")
