"""A stack with one picture file an image."""

from contextlib import nullcontext
from typing import Any

from ..core.metadata import Metadata
from ..core.pixels import Pixels
from ..core.preparation import Preparation
from ..core.sizes import size_text
from ..core.sources import Source
from ..core.stack import Stack
from ..core.threads import ProcessLock
from .checks import UnreadableError, blame, blamed
from .listing import Folder, Store, folder_labels
from .pictures import declares_grey, decode, format_of
from .registry import HEAD_BYTES, PICTURE_SUFFIXES, module, suffix_of
from .stamps import Stamps

_THREADS_PAY_FROM = {"png": 2**11, "jpeg": 2**14, "pillow": 2**14, "tiff": 2**16, "netpbm": 2**17}
"""Values in an image. Below these, threads only fight over the interpreter lock."""


def open_pictures(store: Store, names: list[str], preparation: Preparation) -> Stack | None:
    """None if the first file is no single picture, but a stack or part of an OME set."""
    stamps = store.watch(names)
    with blame(store.root / names[0]):
        if not _may_be_picture(store, names[0]) or len(first := decode(store.read(names[0]))) > 1:
            return None
    source = Pictures(store, names, stamps, preparation, preparation.apply(first))
    fields: dict[str, Any] = {"names": names, "labels": folder_labels(names)}
    if source.kind == "tiff" and not preparation.resize:
        fields["pixel_size"] = module("tiff").pixel_size_of(store.read(names[0]))
    return Stack(source, Metadata(**fields, rgb=source.shape[3:] == (3,) or None))


def _may_be_picture(store: Store, name: str) -> bool:
    if suffix_of(name) == ".zarr":
        return False
    kind = format_of(store.read(name, HEAD_BYTES))
    if kind == "tiff" and isinstance(store, Folder):
        return bool(module("tiff").is_one_picture(store.root / name))
    return kind is not None or suffix_of(name) in PICTURE_SUFFIXES  # reading will name its fault


class Pictures(Source):
    """The first file sets size and depth. The stack is in colour if any file is."""

    def __init__(
        self,
        store: Store,
        names: list[str],
        stamps: Stamps,
        preparation: Preparation,
        first: Pixels,
    ) -> None:
        self._store, self._files, self._preparation = store, names, preparation
        self._stamps = stamps
        channels = first.shape[3:] or (() if preparation.grey else self._find_channels())
        super().__init__((len(names), *first.shape[1:3], *channels), first.dtype)
        self.kind = str(format_of(store.read(names[0], HEAD_BYTES)))
        is_serial = not preparation.resize and first.size < _THREADS_PAY_FROM[self.kind]
        self._one_reader = ProcessLock() if is_serial else nullcontext()

    def fill(self, out: Pixels, span: slice) -> None:
        expected = (1, *self.shape[1:])
        with self._one_reader:
            for place, name in enumerate(self._files[span]):
                image = self._decode(name)
                if image.shape != expected or image.dtype != self.dtype:
                    image = self._conformed(image, name)
                out[place] = image[0]

    def check_unchanged(self) -> None:
        self._stamps.check_all()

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
        if image.ndim == 3 and len(self.shape) == 4:
            return image[..., None]
        if image.shape[1:] != self.shape[1:]:
            raise UnreadableError(f"{path} and {first} have different channels. Pass --grey.")
        return image


def _depth(images: Pixels | Source) -> str:
    return f"{8 * images.dtype.itemsize}-bit ({images.dtype.name})"
