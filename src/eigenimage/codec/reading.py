"""A compressed file as a lazy stack."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, overload

import numpy as np

from ..core.gaps import Gaps
from ..core.metadata import Metadata
from ..core.missing import as_given
from ..core.sources import Source
from ..core.stack import Stack
from ..core.threads import map_threads, single_blas_thread
from ..io.checks import UnreadableError
from ..io.container import Container
from ..io.paths import StrPath, as_path
from ..io.stamps import Guarded, Stamps
from . import header
from .bands import THREADS, decode_band, decode_mean
from .gaps import read_gaps
from .streams import Cursor
from .transform import Array


class Compressed(Source):
    """Decodes only the chunks that hold the images asked for."""

    most_threads = THREADS

    def __init__(self, path: StrPath) -> None:
        self._file = Container(path, header.KIND)
        meta, model = self._file.meta, Cursor(self._file.read_bytes(header.MODEL))
        with self._blaming("its header", "Restore it from a copy."):
            transform = header.read_transform(model)
            self._layout = header.read_layout(meta, transform)
            self._scheme = header.read_scheme(meta, transform)
            shape, chunk = self._layout.shape, self._layout.chunk
            if len(self._file.names) != 1 + -(-shape[0] // chunk):
                raise ValueError(f"its chunks do not add up to {shape[0]:,} images")
            super().__init__(shape, self._scheme.dtype)
            self.chunk, self.metadata = chunk, Metadata(files=(self._file.path,)).with_notes(meta)
            self.metadata.check_fits(shape)
            shapes = (self._layout.band_shape(1, rows) for rows in self._layout.bands)
            self._backgrounds = [decode_mean(model, shape, self._scheme) for shape in shapes]
            model.finish()
        self.missing = meta.get("missing") if self._file.version > 1 else None
        self._latest: tuple[int, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._file.path,)

    def read(self, span: slice) -> Array:
        start, stop = span.start, span.stop
        first, last = start // self.chunk, (stop - 1) // self.chunk
        parts = []
        for index in range(first, last + 1):
            begin = index * self.chunk
            parts.append(self._chunk(index)[max(0, start - begin) : stop - begin])
        return np.concatenate(parts).reshape(-1, *self.shape[1:])

    def _chunk(self, index: int) -> Array:
        # A loop over single images would otherwise decode a chunk for each.
        latest = self._latest
        if latest is None or latest[0] != index:
            start, stop = index * self.chunk, min(self.shape[0], (index + 1) * self.chunk)
            advice = "The other chunks may be sound: restore these images from a copy."
            with self._blaming(f"chunk {index} (images {start} to {stop - 1})", advice):
                latest = self._latest = index, self._decode(self._bytes(index), stop - start)
        return latest[1]

    def _bytes(self, index: int) -> bytes:
        try:
            return self._file.read_bytes(str(index))
        except ValueError as error:
            raise ValueError("it is missing or fails its checksum") from error

    def _decode(self, data: bytes, count: int) -> Array:
        cursor, layout = Cursor(data), self._layout
        parts = [Cursor(cursor.counted()) for _ in self._backgrounds]
        exact = Cursor(cursor.counted()) if self.missing else None
        cursor.finish()
        images = np.empty((count, *layout.image), self.dtype)

        def decode(band: tuple[slice, Cursor, Array]) -> None:
            rows, part, background = band
            shape = layout.band_shape(count, rows)
            images[:, rows] = decode_band(part, shape, background, self._scheme)
            part.finish()

        bands = zip(layout.bands, parts, self._backgrounds, strict=True)
        with single_blas_thread():
            map_threads(decode, bands, THREADS)
        if exact is not None:
            gaps, values = read_gaps(exact, images.shape, self.dtype)
            images[gaps] = values
        return images

    def gaps(self, index: int) -> Gaps:
        """The missing pixels of one chunk."""
        count = min(self.chunk, self.shape[0] - index * self.chunk)
        with self._blaming(f"chunk {index}", "Restore it from a copy."):
            cursor = Cursor(self._bytes(index))
            *_, exact = (cursor.counted() for _ in range(len(self._backgrounds) + 1))
            return read_gaps(Cursor(exact), (count, *self.shape[1:]), self.dtype)[0]

    @contextmanager
    def _blaming(self, part: str, advice: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
            raise UnreadableError(
                f"{self._file.path} is damaged in {part}: {cause}. {advice}"
            ) from error


class _Mask(Source):
    def __init__(self, images: Compressed) -> None:
        super().__init__(images.shape, bool)
        self._images, self.chunk = images, images.chunk

    def read(self, span: slice) -> Array:
        first, last = span.start // self.chunk, (span.stop - 1) // self.chunk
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


@overload
def decompress(path: StrPath) -> Array: ...
@overload
def decompress(path: StrPath, output: StrPath, *, overwrite: bool = False) -> None: ...
def decompress(
    path: StrPath, output: StrPath | None = None, *, overwrite: bool = False
) -> Array | None:
    """Stream a compressed file's images to `output`, in any format that `write_stack` writes.

    Without `output`, return them as one array.
    """
    stack = open_compressed(path)
    if output is None:
        return as_given(stack[:], stack)
    from ..io.writing import write_stack

    write_stack(output, stack, overwrite=overwrite)
    return None
