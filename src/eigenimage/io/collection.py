"""A stack with one picture file an image."""

import threading
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from ..core.stack import size_text
from .checks import UnreadableError, blamed
from .lazy import LazyStack
from .listing import Store, folder_labels, picture_names
from .pictures import HEAD_BYTES, declares_grey, decode, format_of
from .pixels import Pixels, Preparation

_THREADS_PAY_FROM = {"png": 2**11, "jpeg": 2**14, "pillow": 2**14, "tiff": 2**16, "netpbm": 2**17}
"""Values in an image. Below these, threads only fight over the interpreter lock."""
_one_reader = threading.Lock()


class PictureStack(LazyStack):
    """The first file sets size and depth. The stack is in colour if any file is."""

    def __init__(
        self, store: Store, files: Iterable[str], preparation: Preparation, paths: list[Path]
    ) -> None:
        files = list(files)
        names = picture_names(store, files)
        if not names:
            hint = f" If {min(files)} is a stack, name that file." if files else ""
            raise ValueError(
                f"it holds no PGM, PPM, PNG, JPEG, GIF, BMP, WebP or TIFF image.{hint}"
            )
        self._store, self._files, self._preparation = store, names, preparation
        first = self._decode(names[0])
        channels = first.shape[3:] or (() if preparation.grey else self._find_channels())
        super().__init__(
            (len(names), *first.shape[1:3], *channels),
            first.dtype,
            paths=paths,
            names=names,
            labels=folder_labels(names),
        )
        kind = format_of(store.read(names[0], HEAD_BYTES))
        self._serial = not preparation.resize and first.size < _THREADS_PAY_FROM[str(kind)]
        if kind == "tiff" and not preparation.resize:
            from .formats.tiff import pixel_size_of

            self.annotate(pixel_size=pixel_size_of(store.read(names[0])))

    def read(self, start: int, stop: int) -> Pixels:
        images = np.empty((stop - start, *self.shape[1:]), self.dtype)
        expected = (1, *self.shape[1:])
        with _one_reader if self._serial else nullcontext():
            for place, name in enumerate(self._files[start:stop]):
                image = self._decode(name)
                if image.shape != expected or image.dtype != self.dtype:
                    image = self._conformed(image, name)
                images[place] = image[0]
        return images

    def _decode(self, name: str) -> Pixels:
        try:
            frames = decode(self._store.read(name))
            if len(frames) > 1:
                raise ValueError(f"it is a stack of {len(frames)} itself. Read it on its own.")
        except Exception as error:
            raise blamed(self._store.root / name, error) from error
        return self._preparation.apply(frames)

    def _find_channels(self) -> tuple[int, ...]:
        """Look through the headers for a colour file among the grey ones."""
        size = self._store.size(self._files[0])
        for name in self._files[1:]:
            if not self._surely_grey(name, size) and (channels := self._decode(name).shape[3:]):
                return channels
        return ()

    def _surely_grey(self, name: str, grey_size: int) -> bool:
        """The cheapest sign for each format. `read` reports the freak file that belies it."""
        try:
            if name.endswith((".png", ".jpg")):
                hinted = declares_grey(self._store.read(name, HEAD_BYTES))
            else:
                hinted = name.endswith(".pgm") or self._store.size(name) == grey_size
            return hinted or declares_grey(self._store.read(name))
        except Exception as error:
            raise blamed(self._store.root / name, error) from error

    def _conformed(self, image: Pixels, name: str) -> Pixels:
        path, first = self._store.root / name, self._files[0]
        size, wanted = image.shape[1:3], self.shape[1:3]
        if size != wanted:
            advice = "Rotate it, or pass" if size == wanted[::-1] else "Leave it out, or pass"
            raise UnreadableError(
                f"{path} is {size_text(size)}, but the first image, {first}, is "
                f"{size_text(wanted)}. {advice} --resize {wanted[0]}x{wanted[1]}."
            )
        if image.dtype.name != self.dtype.name:
            raise UnreadableError(
                f"{path} is {_depth(image)}, but {first} is {_depth(self)}, and their values are "
                "on different scales. Save all images at one depth."
            )
        if image.ndim == 3 and self.ndim == 4:
            return image[..., None]
        if image.shape[1:] != self.shape[1:]:
            raise UnreadableError(f"{path} and {first} have different channels. Pass --grey.")
        return image


def _depth(images: Pixels | LazyStack) -> str:
    return f"{8 * images.dtype.itemsize}-bit ({images.dtype.name})"
