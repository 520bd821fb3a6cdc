"""All that is known of a stack beside its pixels, as one frozen value."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .preparation import Preparation
from .sources import Source

LONGEST_LABELS = 2**28
"""In characters. An array of text gives every label the room of the longest."""


class Axis(NamedTuple):
    """One of the axes along which a stack's images lie. Lengths are in µm, and times in seconds."""

    name: str
    """"t" for time, "z" for depth, "p" for stage position, or "n" for anything else."""
    size: int
    step: float | None = None
    origin: float | None = None


@dataclass(frozen=True, eq=False)
class Metadata:
    """Each field is None, or empty, where nothing is known."""

    names: tuple[str, ...] | None = None
    labels: NDArray[Any] | None = None
    axes: tuple[Axis, ...] = ()
    """How the count of images unravels, slowest axis first."""
    pixel_size: tuple[float, float] | None = None
    """Height and width, in µm."""
    origin: tuple[float, float] | None = None
    """Of the first row and the first column, in µm."""
    channel_names: tuple[str, ...] | None = None
    rgb: bool | None = None
    """Whether the channels are a photograph's red, green and blue."""
    missing: Source | None = None
    """A mask for each image, true where a pixel is missing. NaN and fill values need none."""
    is_masked_array: bool = False
    """Whether the mask came with the images, and goes back with results."""
    header: Mapping[str, Any] | None = None
    """What only one format can hold, such as MRC's space group, under that format's name."""
    files: tuple[Path, ...] = ()
    """What the images are read from, however many steps back. No output may replace one."""
    preparation: Preparation = field(default_factory=Preparation)

    def __post_init__(self) -> None:
        """Take any sequences, and keep copies that nobody can change."""

        def keep(name: str, convert: Any) -> None:
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, convert(given))

        keep("names", _texts)
        keep("channel_names", _texts)
        keep("labels", _frozen_labels)
        keep("axes", lambda axes: tuple(_axis(*axis) for axis in axes))
        keep("pixel_size", lambda size: _pair(size, least=0))
        keep("origin", lambda place: _pair(place, least=-math.inf))

    @property
    def notes(self) -> dict[str, Any]:
        """What a file should keep, in JSON's types."""
        known = {name: getattr(self, name) for name in _NOTED}
        known["labels"] = None if self.labels is None else self.labels.tolist()
        known["grid"] = self.axes or None  # in a file's notes, "axes" are those of its array
        return {name: value for name, value in known.items() if value is not None}

    def with_notes(self, notes: Mapping[str, Any]) -> Self:
        """With what `notes` stored."""
        known = {name: notes[name] for name in _NOTED if name in notes}
        for name, value in known.items():
            if not isinstance(value, {"rgb": bool, "header": dict}.get(name, list)):
                raise ValueError(f"its note of the {name} is {type(value).__name__}.")
        return replace(self, **known, axes=notes.get("grid", self.axes))

    def without_geometry(self) -> Self:
        """For results, such as coefficients, that no longer lie on the images' pixels."""
        return replace(
            self, pixel_size=None, origin=None, missing=None, header=None, preparation=Preparation()
        )

    def regridded_header(
        self, steps: Sequence[float] = (1, 1, 1), starts: Sequence[float] = (0, 0, 0)
    ) -> dict[str, Any] | None:
        """For voxels that lie at `starts` + index · `steps` in the old ones, along x, y and z.

        Only the orientation can follow. Without it, left and right could change places.
        """
        if not self.header or "nifti" not in self.header:
            return None
        to_old = np.diag([*steps, 1.0])
        to_old[:3, 3] = starts
        return {"nifti": (self.header["nifti"] @ to_old).tolist()}

    def check_fits(self, shape: tuple[int, ...]) -> None:
        for name, entries in (("names", self.names), ("labels", self.labels)):
            if entries is not None and len(entries) != shape[0]:
                raise ValueError(f"there are {len(entries)} {name} for {shape[0]} images.")
        if self.missing and self.missing.shape not in (shape, shape[:3]):
            raise ValueError(f"a mask shaped {self.missing.shape} does not fit a stack of {shape}.")
        if self.axes and math.prod(axis.size for axis in self.axes) != shape[0]:
            raise ValueError(f"the axes {self.axes} do not hold {shape[0]} images.")


_NOTED = ("names", "labels", "pixel_size", "origin", "channel_names", "rgb", "header")


class _Texts(tuple[str, ...]):
    """Known to hold only text, so that a million names are not checked at each change."""


def _texts(values: Any) -> _Texts:
    return values if isinstance(values, _Texts) else _Texts(map(str, values))


def _frozen_labels(values: Any) -> NDArray[Any]:
    if isinstance(values, list):
        longest = max((len(label) for label in values if isinstance(label, str)), default=0)
        if longest * len(values) > LONGEST_LABELS:
            raise ValueError(f"its labels pass the limit of {LONGEST_LABELS:,} characters.")
    labels = np.array(values)
    if labels.ndim != 1 or labels.dtype.kind not in "biufU":
        raise ValueError("its labels are not a list of text or numbers.")
    labels.flags.writeable = False
    return labels


def _axis(name: str, size: int, step: float | None = None, origin: float | None = None) -> Axis:
    step, origin = (None if x is None or not math.isfinite(x) else float(x) for x in (step, origin))
    return Axis(str(name), int(size), step or None, origin)


def _pair(values: Any, least: float) -> tuple[float, float] | None:
    if None in list(values):
        return None
    first, second = map(float, values)
    return (first, second) if least < first < math.inf and least < second < math.inf else None
