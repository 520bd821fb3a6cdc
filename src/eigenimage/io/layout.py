"""From an array of any shape to a stack: which array, and which axis is what."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..core.stack import size_text
from .checks import MOST_IMAGES, blame, check_image
from .lazy import LARGEST_CHUNK, LazyStack
from .pixels import Pixels, Preparation

Shape = tuple[int, ...]

LABEL_WORDS = ("label", "labels", "y", "gnd", "class", "classes", "target", "targets")


@dataclass(frozen=True)
class Layout:
    """What the user says of a file whose layout is not plain. See `read_stack`."""

    key: str | None = None
    axes: str | None = None
    image_shape: tuple[int, int] | None = None
    sparse: bool = False
    preparation: Preparation = field(default_factory=Preparation)
    """For files whose images differ, and so must be prepared one by one."""


class Source(Protocol):
    """An array, in memory or not, that is indexed by one slice an axis."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: tuple[slice, ...], /) -> Any: ...


@dataclass(frozen=True)
class Transposed:
    """A source with its axes reversed, which is how Fortran and MATLAB order their files."""

    source: Source

    @property
    def shape(self) -> Shape:
        return self.source.shape[::-1]

    @property
    def dtype(self) -> Any:
        return self.source.dtype

    @property
    def chunks(self) -> Shape:
        return _chunks(self.source)[::-1]

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self.source[index[::-1]].T


class ArrangedStack(LazyStack):
    """A source seen as a stack.

    `axes` has a letter an axis: n counts images, h is height, w width and c channels, while a
    number picks one position. With one letter too many, h and w share a flattened axis.
    """

    def __init__(
        self, source: Source, path: Path, axes: str, image_shape: tuple[int, int] | None = None
    ) -> None:
        if source.dtype.kind not in "biuf":
            raise ValueError(f"it holds {source.dtype}, but pixels are real numbers.")
        roles = _parse_axes(axes, source.shape)
        self._source, self._roles = source, roles
        self._counting = [axis for axis, role in enumerate(roles) if role == "n"]
        self._counts = [source.shape[axis] for axis in self._counting] or [1]
        sizes = _image_sizes(roles, source.shape, image_shape)
        # A block is read, unfolded to one axis a letter, and then put in the order n, h, w, c.
        letters = [letter for role in roles if not role.isdigit() for letter in role]
        self._unfolded = [sizes.get(letter, 1) for letter in letters]
        if self._counting:
            self._unfolded["".join(letters).rindex("n")] = -1
        self._order = sorted(range(len(letters)), key=lambda axis: "nhwc".index(letters[axis]))
        image = [sizes[letter] for letter in "hwc" if letter in sizes]
        check_image(image)
        count = math.prod(self._counts)
        if not 0 < count <= MOST_IMAGES:
            raise ValueError(f"it claims {count:,} images; the limits are 1 and {MOST_IMAGES:,}.")
        chunk = _chunks(source)[self._counting[-1]] if self._counting else 1
        most = max(1, LARGEST_CHUNK // (math.prod(image) * source.dtype.itemsize))
        super().__init__((count, *image), source.dtype, paths=[path], chunk=min(chunk, most))

    def read(self, start: int, stop: int) -> Pixels:
        parts = []
        with blame(self.paths[0]):
            while start < stop:
                parts.append(self._read_run(start, stop))
                start += len(parts[-1])
        images = parts[0] if len(parts) == 1 else np.concatenate(parts)
        in_memory = isinstance(self._source, np.ndarray)
        return images.astype(self.dtype, order="C", copy=in_memory)

    def _read_run(self, start: int, stop: int) -> Pixels:
        """Read from `start` to `stop`, or to the end of the innermost axis that counts images."""
        index = [slice(int(r), int(r) + 1) if r.isdigit() else slice(None) for r in self._roles]
        position = map(int, np.unravel_index(start, self._counts))
        for axis, first in zip(self._counting, position, strict=False):
            index[axis] = slice(first, first + (stop - start if axis == self._counting[-1] else 1))
        block = np.asarray(self._source[tuple(index)]).reshape(self._unfolded)
        return block.transpose(self._order).reshape(-1, *self.shape[1:])


def _chunks(source: Source) -> Shape:
    """The cheapest part to read: the source's own chunks, or else a run along its first axis."""
    if isinstance(source, np.ndarray):
        return (1,) * source.ndim
    return getattr(source, "chunks", None) or (1, *source.shape[1:])


def _parse_axes(axes: str, shape: Shape) -> list[str]:
    text = axes.lower()
    roles = re.findall(r"\d+|[a-z]" if "," in text else r"\d|[a-z]", text)
    named = "".join(sorted(role for role in roles if not role.isdigit()))
    if not re.fullmatch("c?hn*w", named):
        raise ValueError(f"--axes takes h and w, and perhaps n, c and positions, not {axes!r}.")
    height, width = roles.index("h"), roles.index("w")
    if len(roles) == len(shape) + 1 and abs(height - width) == 1:
        first = min(height, width)
        roles[first : first + 2] = ["".join(roles[first : first + 2])]
    if len(roles) != len(shape):
        raise ValueError(f"--axes {axes} does not fit an array shaped {shape}.")
    for role, length in zip(roles, shape, strict=True):
        if role.isdigit() and int(role) >= length:
            raise ValueError(f"--axes {axes} picks position {role} of 0 to {length - 1}.")
    return roles


def _image_sizes(
    roles: list[str], shape: Shape, image_shape: tuple[int, int] | None
) -> dict[str, int]:
    sizes = {role: size for role, size in zip(roles, shape, strict=True) if role != "n"}
    flat = sizes.get("hw", sizes.get("wh"))
    if flat is not None:
        sizes["h"], sizes["w"] = image_shape or (math.isqrt(flat),) * 2
        if sizes["h"] * sizes["w"] != flat:
            fault = f"not {size_text(image_shape)}" if image_shape else "no square"
            raise ValueError(f"{flat} pixels an image are {fault}. Pass --image-shape HxW.")
    elif image_shape and tuple(image_shape) != (sizes["h"], sizes["w"]):
        raise ValueError(f"its images are {sizes['h']} × {sizes['w']}. Pass --axes or --resize.")
    return sizes


def arrange(source: Source, path: Path, layout: Layout, axes: str | None = None) -> LazyStack:
    """Use the user's axes, else those that the file states, else NumPy's customs."""
    axes = layout.axes or axes or _customary_axes(source.shape, layout.image_shape)
    return ArrangedStack(source, path, axes, layout.image_shape)


def _customary_axes(shape: Shape, image_shape: tuple[int, int] | None) -> str:
    match shape:
        case (_, pixels) if image_shape:
            return "nhw" if pixels == math.prod(image_shape) else "hwn"
        case (rows, pixels) if rows != pixels and pixels >= 64 and is_square(pixels):
            raise ambiguous(shape, hw="one image", nhw="a flattened image in each row")
        case (_, _):
            return "hw"
        case (rows, columns, 3 | 4) if min(rows, columns) > 16:
            raise ambiguous(shape, hwc="one colour image", nhw="many narrow images")
        case (rows, columns, count) if rows == columns and count > 4 * rows >= 64:
            raise ambiguous(shape, hwn="images along the last axis", nhw="along the first")
        case (_, _, _):
            return "nhw"
        case (_, _, _, 1 | 2 | 3 | 4):
            return "nhwc"
        case (_, 1, _, _):
            return "n0hw"
        case (_, 3, _, _):
            return "nchw"
        case (_, _, _, _):
            raise ambiguous(shape, nnhw="every plane", nhwc="channels last", nchw="channels first")
    raise ValueError(f"an array shaped {shape} is no stack, unless --axes says how to read it.")


def is_square(number: int) -> bool:
    return math.isqrt(number) ** 2 == number


def ambiguous(shape: Shape, **meanings: str) -> ValueError:
    choices = ", or ".join(f"--axes {axes} for {meaning}" for axes, meaning in meanings.items())
    return ValueError(f"an array shaped {shape} can be read in several ways. Pass {choices}.")


def choose_images(shapes: Mapping[str, Shape], key: str | None) -> str:
    """Pick the images among a file's named arrays."""
    if key is not None or len(shapes) == 1:
        found = [name for name in shapes if key is None or name == key.strip("/")]
    else:
        found = _possible_images(shapes)
    if len(found) == 1:
        return found[0]
    if not shapes:
        raise ValueError("it holds no array of numbers.")
    listing = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:20])
    raise ValueError(f"it holds {listing}. Name the images among these with --key.")


def _possible_images(shapes: Mapping[str, Shape]) -> list[str]:
    long_axes = {name: sum(size > 1 for size in shape) for name, shape in shapes.items()}
    return [name for name in shapes if long_axes[name] >= 2 and not _names_labels(name)]


def choose_labels(shapes: Mapping[str, Shape], images: str) -> str | None:
    """Pick the vector that its name marks as the labels of these images: y_test for x_test."""
    vectors = [name for name, shape in shapes.items() if shape and math.prod(shape) == max(shape)]
    found = [name for name in vectors if _names_labels(name)]
    if len(found) > 1 or len(_possible_images(shapes)) > 1:
        found = [name for name in found if _words(name) - set(LABEL_WORDS) <= _words(images)]
    return found[0] if len(found) == 1 else None


def attach_labels(stack: LazyStack, values: Pixels) -> None:
    """Label the stack by a vector from its file, if that has one entry an image."""
    labels = values.ravel()
    if labels.dtype.kind == "f" and np.all((labels == np.rint(labels)) & (abs(labels) < 2**53)):
        labels = labels.astype(np.int64)
    elif labels.dtype.kind in "SO":
        labels = np.strings.decode(labels.astype("S"), "utf-8")
    if len(labels) == len(stack):
        stack.annotate(labels=labels)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", name.lower()))


def _names_labels(name: str) -> bool:
    return not _words(name.rpartition("/")[2]).isdisjoint(LABEL_WORDS)
