"""An array of any shape as a stack: which axis is what, as its file states or its user says."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .metadata import Axis, Metadata
from .pixels import Pixels
from .sizes import MOST_CHANNELS, size_text
from .sources import Source
from .stack import Stack

type Shape = tuple[int, ...]

LARGEST_CHUNK = 2**24
"""In bytes. A file's own chunks are honoured up to this size."""
_NAMES = {
    "t": "t time frame frames",
    "z": "z depth plane slice",
    "p": "p position m scene",
    "c": "c channel channels",
    "s": "s samples rgb",
    "y": "y row rows height",
    "x": "x column columns col width",
}
_UNITS = {
    1e-6: "pm picometer",
    1e-4: "å angstrom angstroms ångström",
    1e-3: "nm nanometer nanometre ms msec millisecond milliseconds",
    1: "µm μm um micron microns micrometer micrometre s sec second seconds",
    1e3: "mm millimeter millimetre",
    1e4: "cm centimeter centimetre",
    1e6: "m meter metre",
    25400: "in inch inches",
    60: "min minute minutes",
    3600: "h hr hour hours",
}
_SCALES = {name: scale for scale, names in _UNITS.items() for name in names.split()}
_SCALES |= dict.fromkeys(["µs", "us", "usec", "microsecond"], 1e-6)


class Stored(Protocol):
    """An array, in memory or not, that is indexed by one slice an axis."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: tuple[slice, ...], /) -> Any: ...


class Dimension(NamedTuple):
    """What is stated of one axis of a stored array. Lengths are in µm, and times in seconds."""

    name: str
    """As in `Axis`, or "y", "x", "c" for channels, or "s" for red, green and blue."""
    step: float | None = None
    origin: float | None = None

    @classmethod
    def of(cls, label: object, step: Any = None, origin: Any = None, unit: Any = "µm") -> Dimension:
        """From a file's own words. In a unit that is not known, step and origin mean nothing."""
        name = next((n for n, words in _NAMES.items() if str(label).lower() in words.split()), "n")
        scale = _SCALES.get(str(unit).strip().lower())
        return cls(name, *(_scaled(value, scale) for value in (step, origin)))


def _scaled(value: Any, scale: float | None) -> float | None:
    digits = 7 if isinstance(value, np.float32) else 15  # so that 0.1 does not become 0.100000001
    return None if value is None or not scale else float(f"{float(value) * scale:.{digits}g}")


def states_images(dimensions: Sequence[Dimension]) -> bool:
    return sorted(each.name for each in dimensions if each.name in "xy") == ["x", "y"]


def arranged(
    stored: Stored,
    axes: str | None = None,
    dimensions: Sequence[Dimension] = (),
    *,
    channel_names: Sequence[str] | None = None,
    chunks: Shape | None = None,
    image_shape: tuple[int, int] | None = None,
) -> Stack:
    """The stack that `axes` describes or, without them, the stated dimensions.

    `axes` has an entry an axis: n, t and z count images, h is height, w width and c channels, while
    a number picks one position. With one entry too many, h and w share a flattened axis.
    """
    if stored.dtype.kind not in "biuf":
        raise ValueError(f"it holds {stored.dtype}, but pixels are real numbers.")
    shape = tuple(stored.shape)
    roles = _parsed(axes, shape) if axes else _stated_roles(dimensions, shape, bool(channel_names))
    stated = dict(enumerate(dimensions))
    counting = [axis for axis, role in enumerate(roles) if role in "ntz"]
    # Time and then depth vary fastest, wherever they are stored.
    counting.sort(key=lambda axis: "ntz".index(roles[axis]))
    source = Arranged(stored, roles, counting, image_shape, chunks)

    def dimension(role: str, kinds: str) -> Dimension:
        known = stated.get(roles.index(role)) if role in roles else None
        return known if known and known.name in kinds else Dimension("")

    grid = [_axis(roles[axis], shape[axis], stated.get(axis, Dimension("n"))) for axis in counting]
    if not re.fullmatch("[npc]*t?z?", "".join(axis.name for axis in grid)):
        grid = [Axis("n", axis.size) for axis in grid]
    y = dimension("h", "zyx")
    x = dimension("w", "zyx")
    colour = dimension("c", "cs").name
    is_named = colour != "s" and source.shape[3:] == (len(channel_names or ()),)
    fields: dict[str, Any] = {
        "axes": () if [(axis.name, axis.step) for axis in grid] == [("n", None)] else grid,
        "pixel_size": (y.step, x.step),
        "origin": (y.origin, x.origin),
        "channel_names": channel_names if is_named else None,
        "rgb": colour == "s" if colour else None,
    }
    return Stack(source, Metadata(**fields))


def _axis(role: str, size: int, stated: Dimension) -> Axis:
    name = role if role != "n" else stated.name if stated.name in "tzpc" else "n"
    return Axis(name, size, *(stated[1:] if name == stated.name else ()))


def _stated_roles(dimensions: Sequence[Dimension], shape: Shape, is_named: bool) -> list[str]:
    sizes = list(zip((each.name for each in dimensions), shape, strict=True))
    long = [name for name, size in sizes if size > 1 and name not in "yx"]
    # Writers label a plain stack's only axis "channel" when they are told nothing.
    colour = "s" if "s" in long else "c" if is_named or long != ["c"] else None
    roles = []
    for name, size in sizes:
        role = {"y": "h", "x": "w", "t": "t", "z": "z"}.get(name, "n")
        if name == colour and size <= MOST_CHANNELS and "c" not in roles:
            role = "c"
        roles.append("0" if size == 1 and name not in "yx" else role)
    return roles


def _parsed(axes: str, shape: Shape) -> list[str]:
    text = axes.lower()
    roles = re.findall(r"\d+|[a-z]" if "," in text else r"\d|[a-z]", text)
    if not re.fullmatch("c?hn*t?wz?", "".join(sorted(r for r in roles if not r.isdigit()))):
        raise ValueError(
            f"--axes takes h and w, and perhaps n, t, z, c and positions, not {axes!r}."
        )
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


class Arranged(Source):
    """A stored array whose `counting` axes, in that order, run together as the images' number."""

    def __init__(
        self,
        stored: Stored,
        roles: list[str],
        counting: list[int],
        image_shape: tuple[int, int] | None,
        chunks: Shape | None,
    ) -> None:
        self._stored, self._roles, self._counting = stored, roles, counting
        self._counts = [stored.shape[axis] for axis in counting]
        self._sizes = _image_sizes(roles, stored.shape, image_shape)
        image = [self._sizes[letter] for letter in "hwc" if letter in self._sizes]
        super().__init__((math.prod(self._counts), *image), stored.dtype)
        if chunks and counting:
            # A chunk spans all the axes inside the outermost one along which it is longer than 1.
            inner = next((at for at, axis in enumerate(counting) if chunks[axis] > 1), None)
            if inner is not None:
                spanned = chunks[counting[inner]] * math.prod(self._counts[inner + 1 :])
                most = LARGEST_CHUNK // max(1, math.prod(image) * self.dtype.itemsize)
                self.chunk = max(1, min(spanned, most))

    def read(self, span: slice) -> Pixels:
        parts = [self._read(box) for box in boxes(self._counts, span.start, span.stop)]
        images = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return images.astype(self.dtype, order="C", copy=isinstance(self._stored, np.ndarray))

    def fill(self, out: Pixels, span: slice) -> None:
        # A file that holds the images just as they are wanted is read with no copy between.
        is_as_stored = (self._stored.shape, self._stored.dtype) == (self.shape, out.dtype)
        is_in_order = self._counting == [0] and self._roles[1:] == list("hwc"[: out.ndim - 1])
        fill = getattr(self._stored, "fill_rows", None)
        if fill and is_as_stored and is_in_order and out.flags.c_contiguous:
            fill(out, span.start)
        else:
            super().fill(out, span)

    def _read(self, box: tuple[slice, ...]) -> Pixels:
        index = [slice(int(r), int(r) + 1) if r.isdigit() else slice(None) for r in self._roles]
        for axis, part in zip(self._counting, box, strict=True):
            index[axis] = part
        inner = sorted(
            (axis for axis in range(len(index)) if axis not in self._counting),
            key=lambda axis: "hwc".find(self._roles[axis][0]),
        )
        block = np.asarray(self._stored[tuple(index)]).transpose(*self._counting, *inner)
        if "wh" in self._roles:
            return block.reshape(-1, self.shape[2], self.shape[1], *self.shape[3:]).swapaxes(1, 2)
        return block.reshape(-1, *self.shape[1:])


def boxes(counts: Sequence[int], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """The fewest boxes of a grid that hold its entries from `start` to `stop`, in C order."""
    if not counts:
        yield ()
        return
    inner = math.prod(counts[1:])
    while start < stop:
        at, skipped = divmod(start, inner)
        if skipped or stop - start < inner:
            end = min(inner, stop - at * inner)
            yield from ((slice(at, at + 1), *box) for box in boxes(counts[1:], skipped, end))
            start = at * inner + end
        else:
            yield slice(at, stop // inner), *(slice(0, count) for count in counts[1:])
            start = stop - stop % inner


def _image_sizes(
    roles: list[str], shape: Shape, image_shape: tuple[int, int] | None
) -> dict[str, int]:
    sizes = dict(zip(roles, shape, strict=True))
    flat = sizes.get("hw", sizes.get("wh"))
    if flat is not None:
        sizes["h"], sizes["w"] = image_shape or (math.isqrt(flat),) * 2
        if sizes["h"] * sizes["w"] != flat:
            fault = f"not {size_text(image_shape)}" if image_shape else "no square"
            raise ValueError(f"{flat} pixels an image are {fault}. Pass --image-shape HxW.")
    elif image_shape and tuple(image_shape) != (sizes["h"], sizes["w"]):
        raise ValueError(f"its images are {sizes['h']} × {sizes['w']}. Pass --axes or --resize.")
    return sizes


def of_labelled(array: Any) -> Stack | None:
    """An xarray `DataArray` by the names and coordinates of its axes, if they show the images."""
    dimensions = [
        _of_coordinate(name, array.coords.get(name) if name in array.coords else None)
        for name in array.dims
    ]
    if not states_images(dimensions):
        return None
    channel = next((n for n, d in zip(array.dims, dimensions, strict=True) if d.name == "c"), None)
    names = array.coords[channel].values.tolist() if channel in array.coords else None
    chunks = array.chunks and tuple(sizes[0] for sizes in array.chunks)
    return arranged(array, None, dimensions, channel_names=names, chunks=chunks)


def _of_coordinate(name: str, coordinate: Any) -> Dimension:
    """With no unit, lengths are in µm and times in seconds, as BioIO gives them."""
    if (
        coordinate is None
        or coordinate.dtype.kind not in "iufmM"
        or Dimension.of(name).name in "cs"
    ):
        return Dimension.of(name)
    values = coordinate.values
    unit = coordinate.attrs.get("units", "µm")
    if values.dtype.kind in "iu" and "units" not in coordinate.attrs:  # mere numbering
        return Dimension.of(name)
    if values.dtype.kind in "mM":
        values = (values - values[0]) / np.timedelta64(1, "s")
    return Dimension.of(name, even_step(values), values[0], unit)


def even_step(places: Any) -> float | None:
    """The distance between these places, unless it varies by more than 1 %."""
    steps = np.diff(np.asarray(places, float))
    is_even = len(steps) and np.allclose(steps, steps.mean(), rtol=0.01, atol=0)
    return float(f"{steps.mean():.10g}") if is_even else None
