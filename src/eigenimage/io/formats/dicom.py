"""DICOM files and series, through the optional pydicom, in the units of their rescale."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import pixels

from ...core.arrays import Floats
from ...core.axes import even_step
from ...core.metadata import Axis, Metadata
from ...core.pixels import Pixels
from ...core.sources import Source
from ...core.stack import Stack
from ..checks import blame, check_image
from ..joining import Joined, Picked
from ..listing import folder_labels
from ..options import ReadOptions
from ..stamps import Guarded, Stamps

MICROMETRES = 1000
"""In DICOM's millimetre."""
_GROUPS = {
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "TemporalPositionIndex": "FrameContentSequence",
}
"""Where an enhanced file keeps, for each frame, what a classic one has at its top."""


@dataclass(frozen=True)
class _Frame:
    name: str
    header: Any
    index: int

    def get(self, keyword: str, default: Any = None) -> Any:
        own = self.header.get("PerFrameFunctionalGroupsSequence", [])[self.index : self.index + 1]
        groups = [*own, *self.header.get("SharedFunctionalGroupsSequence", ())]
        sequence = _GROUPS.get(keyword)
        items = [item for group in groups for item in group.get(sequence, ())] if sequence else []
        values = (item.get(keyword) for item in (*items, self.header))
        return next((value for value in values if value not in (None, "")), default)

    @property
    def rescale(self) -> tuple[float, float]:
        slope = self.get("RescaleSlope", self.get("DoseGridScaling", 1))
        return float(slope), float(self.get("RescaleIntercept", 0))

    @property
    def directions(self) -> Floats:
        """Of a row, a column and the normal, in the patient's coordinates."""
        sides = np.reshape(self.get("ImageOrientationPatient"), (2, 3)).astype(float)
        return np.vstack([sides, np.cross(*sides)])

    @property
    def position(self) -> Floats:
        """Of the first pixel, in mm."""
        offset = np.ravel(self.get("GridFrameOffsetVector", 0))[self.index :][:1].sum()
        return np.asarray(
            np.add(self.get("ImagePositionPatient"), offset * self.directions[2]), float
        )

    @property
    def depth(self) -> float | None:
        """Along the slice's normal, in µm."""
        if None in map(self.get, ("ImagePositionPatient", "ImageOrientationPatient")):
            return None
        return round(MICROMETRES * float(self.directions[2] @ self.position))

    @property
    def moment(self) -> tuple[Any, ...]:
        """What orders the frames of one place."""
        numbers = ("TemporalPositionIdentifier", "TemporalPositionIndex", "TriggerTime")
        clock = f"{self.get('AcquisitionDate', '')} {self.get('AcquisitionTime', '')}"
        return (
            *(float(self.get(key, 0)) for key in numbers),
            clock,
            int(self.get("InstanceNumber", 0)),
        )


class _Frames(Source):
    """The frames of one file, each rescaled."""

    def __init__(self, path: Path, frames: list[_Frame], dtype: np.dtype[Any]) -> None:
        self._path = path
        self._rescales = [frame.rescale for frame in frames]
        self._has_palette = frames[0].get("PhotometricInterpretation") == "PALETTE COLOR"
        super().__init__((len(frames), *_image_shape(frames[0])), dtype)

    def fill(self, out: Pixels, span: slice) -> None:
        # Given a path, pydicom reads only these frames, but is less forgiving and cannot inflate.
        header = pydicom.dcmread(self._path, defer_size=1024)
        is_whole = len(out) == self.shape[0] or header.file_meta.TransferSyntaxUID.is_deflated
        try:
            frames = list(
                pixels.iter_pixels(
                    header if is_whole else self._path, indices=range(span.start, span.stop)
                )
            )
        except RuntimeError as error:  # it names the decoders that could be installed
            raise ValueError(f"{' '.join(str(error).split()).rstrip('.')}.") from error
        for image, frame, (slope, intercept) in zip(out, frames, self._rescales[span], strict=True):
            shown = pixels.apply_color_lut(frame, header)[..., :3] if self._has_palette else frame
            image[...] = shown if (slope, intercept) == (1, 0) else shown * slope + intercept


def open_stack(path: Path, options: ReadOptions) -> Stack:
    return open_series(path.parent, [path.name], options)


def open_series(root: Path, names: list[str], options: ReadOptions) -> Stack:
    stamps = {name: Stamps([root / name]) for name in names}
    files = _one_series({name: _frames_of(root, name) for name in names}, options.key)
    frames = [frame for each in files.values() for frame in each]
    for frame in frames:
        if _image_shape(frame) != _image_shape(frames[0]):
            raise ValueError(f"{frame.name} and {frames[0].name} differ in size. Read them apart.")
    dtype = _dtype(frames)
    parts = [Guarded(_Frames(root / n, f, dtype), root / n, stamps[n]) for n, f in files.items()]
    is_series = len({frame.get("SeriesInstanceUID") for frame in frames}) == 1
    order, axes = _ordered(frames) if is_series else (list(range(len(frames))), ())
    spacings = {tuple(map(float, frame.get("PixelSpacing", ()))) for frame in frames}
    spacing = spacings.pop() if len(spacings) == 1 else ()
    own = [frames[at].name for at in order] if len(frames) == len(files) else None
    fields: dict[str, Any] = {
        "names": own,
        "labels": own and folder_labels(own),
        "axes": axes,
        "pixel_size": [MICROMETRES * side for side in spacing] or None,
        "rgb": parts[0].shape[3:] == (3,) or None,
    }
    if is_series and spacing and all(frame.depth is not None for frame in frames):
        fields["header"] = {"nifti": _affine([frames[at] for at in order], spacing).tolist()}
    return Stack(Picked(Joined(parts), np.array(order)), Metadata(**fields))


def _affine(frames: list[_Frame], spacing: tuple[float, ...]) -> Floats:
    """From voxels to NIfTI's mm, whose x and y run opposite to DICOM's: right, and forwards."""
    first, last = frames[0], frames[-1]
    across, down, normal = first.directions
    gaps = len({frame.depth for frame in frames}) - 1
    deeper = (
        (last.position - first.position) / gaps
        if gaps
        else normal * float(first.get("SliceThickness") or 1)
    )
    affine = np.eye(4)
    affine[:3] = np.transpose([across * spacing[1], down * spacing[0], deeper, first.position])
    affine[:2] *= -1
    return affine


def _frames_of(root: Path, name: str) -> list[_Frame]:
    """There are none in an index or a report."""
    with blame(root / name):
        try:
            header = pydicom.dcmread(root / name, stop_before_pixels=True)
        except pydicom.errors.InvalidDicomError:
            raise ValueError("it lacks the header that says how a DICOM file is encoded.") from None
        count = int(header.get("NumberOfFrames") or 1) if header.get("Rows") else 0
        if count > 8 * (root / name).stat().st_size:
            raise ValueError(f"it is damaged: it claims {count:,} frames.")
        return [_Frame(name, header, index) for index in range(count)]


def _one_series(files: dict[str, list[_Frame]], key: str | None) -> dict[str, list[_Frame]]:
    """The files of the one series there is, or of that named. Lone images may all go together."""
    series: dict[str, dict[str, list[_Frame]]] = {}
    for name, frames in files.items():
        if frames:
            series.setdefault(str(frames[0].get("SeriesInstanceUID")), {})[name] = frames
    if not series:
        raise ValueError("it is DICOM, but holds no image.")
    firsts = {uid: next(iter(each.values()))[0] for uid, each in series.items()}
    if key is not None:
        named = [u for u, first in firsts.items() if key in (u, str(first.get("SeriesNumber")))]
        if len(named) == 1:
            return series[named[0]]
    elif len(series) == 1 or all(sum(map(len, each.values())) == 1 for each in series.values()):
        return {name: frames for name, frames in files.items() if frames}
    listing = "; ".join(
        f"{first.get('SeriesNumber')} {first.get('SeriesDescription', '')} ({uid})"
        for uid, first in list(firsts.items())[:20]
    )
    raise ValueError(f"it holds the series {listing}. Pick one with --key, by number or UID.")


def _ordered(frames: list[_Frame]) -> tuple[list[int], tuple[Axis, ...]]:
    """Volume by volume if each depth has as many frames, and otherwise by depth and then time."""
    depths = [frame.depth for frame in frames]
    if None in depths:
        depths = [0] * len(frames)
    order = sorted(range(len(frames)), key=lambda at: (depths[at], frames[at].moment))
    counts = Counter(depths)
    if len(set(counts.values())) > 1:
        return order, ()
    places = sorted(float(x or 0) for x in counts)
    grid = np.reshape(order, (len(counts), -1)).T
    interval = float(frames[0].get("FrameTime", 0)) / 1000 or None
    axes = Axis("t", len(grid), interval), Axis("z", len(places), even_step(places), places[0])
    return grid.ravel().tolist(), tuple(axis for axis in axes if axis.size > 1)


def _image_shape(frame: _Frame) -> tuple[int, ...]:
    has_palette = frame.get("PhotometricInterpretation") == "PALETTE COLOR"
    channels = 3 if has_palette else frame.get("SamplesPerPixel", 1)
    check_image(shape := (frame.get("Rows"), frame.get("Columns"), channels))
    return shape if channels > 1 else shape[:2]


def _dtype(frames: list[_Frame]) -> np.dtype[Any]:
    """The narrowest that holds every rescaled value."""
    kinds, ends = set(), []
    for frame in frames:
        bits = max(8, frame.get("BitsAllocated"))
        is_signed = frame.get("PixelRepresentation")
        if frame.get("PhotometricInterpretation") == "PALETTE COLOR":
            bits = frame.get("RedPaletteColorLookupTableDescriptor")[2]
            is_signed = 0
        kinds.add(np.dtype(f"{'f' if is_signed is None else 'ui'[is_signed]}{bits // 8}"))
        size = 2 ** frame.get("BitsStored", bits)
        slope, intercept = frame.rescale
        ends += [slope * (end - size // 2 * bool(is_signed)) + intercept for end in (0, size - 1)]
    stored = np.result_type(*kinds)
    rescales = {frame.rescale for frame in frames}
    if rescales == {(1, 0)}:
        return stored
    if stored.kind == "f" or not all(x.is_integer() for pair in rescales for x in pair):
        return np.result_type(stored, np.float32)
    limits = [np.iinfo(name) for name in ("int16", "int32", "int64")]
    return np.dtype(next(x.dtype for x in limits if x.min <= min(ends) and max(ends) <= x.max))
