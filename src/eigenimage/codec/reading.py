"""A compressed file as a lazy stack."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, overload

import numpy as np

from ..core.threads import map_threads, single_blas_thread
from ..io.atomic import StrPath
from ..io.container import Container
from ..io.lazy import LazyStack
from . import header
from .bands import THREADS, decode_band, decode_mean
from .streams import Cursor
from .transform import Array


class CompressedStack(LazyStack):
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
            notes = header.checked_notes(meta)
            super().__init__(shape, self._scheme.dtype, paths=[path], chunk=chunk, **notes)
            shapes = (self._layout.band_shape(1, rows) for rows in self._layout.bands)
            self._backgrounds = [decode_mean(model, shape, self._scheme) for shape in shapes]
            model.finish()
        self._latest: tuple[int, Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return type(self), (self._file.path,), public

    def read(self, start: int, stop: int) -> Array:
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
            start, stop = index * self.chunk, min(len(self), (index + 1) * self.chunk)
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
        return images

    @contextmanager
    def _blaming(self, part: str, advice: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise ValueError(
                f"{self._file.path} is damaged in {part}: {cause}. {advice}"
            ) from error


def open_compressed(path: StrPath) -> CompressedStack:
    """Open a compressed file as a lazy stack, with its names, labels and pixel size."""
    return CompressedStack(path)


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
        return np.asarray(stack)
    from ..io.writing import write_stack

    write_stack(output, stack, overwrite=overwrite)
    return None
