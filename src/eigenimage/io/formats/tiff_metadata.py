"""What a TIFF states of its axes, in the words of OME, ImageJ, ScanImage or its plain tags."""

import codecs
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import matlabstr2py

from ...core.axes import Dimension
from ...core.metadata import Axis

SCREEN_DPI = (1, 72, 96, 150, 300)
"""What programs write when they know no size. Nor is anything coarser in inches a measurement."""
MOST_BLENDED = 7
"""The channels that ImageJ can show as a composite."""
TIFFFILE_VERSION = "1.11a"
"""The ImageJ that tifffile claims to be."""


@dataclass
class TiffMetadata:
    dimensions: dict[str, Dimension]
    """By tifffile's letters."""
    channel_names: list[str] | None = None
    shows_channels: bool = False
    """Whether an axis of channels is surely that, even if it is the only one."""
    may_show_channels: bool = False
    """Whether it says so, but only as its writer does of any few images."""
    files: list[Path] = field(default_factory=list)
    """Of its OME set, whether or not they exist."""

    def dimension(self, letter: str) -> Dimension:
        return self.dimensions.get(letter) or Dimension.of({"R": "p"}.get(letter, letter))


def of(file: Any, series: Any) -> TiffMetadata:
    if file.is_ome:
        stated = _of_ome(file, series)
        if stated.dimension("X").step is None:
            stated.dimensions |= _of_tags(file)
        return stated
    if file.is_imagej:
        return _of_imagej(file)
    return TiffMetadata(_of_tags(file), shows_channels=is_scanimage(file))


def _of_tags(file: Any) -> dict[str, Dimension]:
    page = file.pages.first
    if scan := (file.fei_metadata or {}).get("Scan"):
        sizes = {"Y": scan.get("PixelHeight"), "X": scan.get("PixelWidth")}
        return {letter: Dimension.of(letter, size, unit="m") for letter, size in sizes.items()}
    unit = {2: "inch", 3: "cm"}.get(page.resolutionunit)
    across = page.resolution[0]
    if unit == "inch" and across <= max(SCREEN_DPI):
        return {}
    if unit == "cm" and any(math.isclose(2.54 * across, dpi, rel_tol=0.015) for dpi in SCREEN_DPI):
        return {}
    return {
        letter: Dimension.of(letter, 1 / per_unit if per_unit else None, unit=unit)
        for letter, per_unit in zip("XY", page.resolution, strict=True)
    }


def _of_imagej(file: Any) -> TiffMetadata:
    fields = file.imagej_metadata
    across, down = file.pages.first.resolution

    def unit(key: str, default: Any) -> str:
        """Scripts often escape the µ themselves, and tifffile then does so again."""
        text = str(fields.get(key, default)).encode("latin-1", "backslashreplace")
        return codecs.decode(text, "unicode_escape")

    length = unit("unit", {2: "inch", 3: "cm"}.get(file.pages.first.resolutionunit))
    steps = {"x": across and 1 / across, "y": down and 1 / down, "z": fields.get("spacing")}
    dimensions = {"T": Dimension.of("t", fields.get("finterval"), unit=unit("tunit", "s"))}
    for name, step in steps.items():
        # ImageJ's origin is the pixel at which the coordinate is zero.
        pixel = fields.get(f"{name}origin")
        origin = None if pixel is None or not step else -pixel * step
        dimensions[name.upper()] = Dimension.of(name, step, origin, unit(f"{name}unit", length))
    if "spacing" not in fields and "frames" not in fields and "channels" not in fields:
        dimensions["Z"] = Dimension("n")  # ImageJ calls the images of any plain stack slices
    count, labels = fields.get("channels", 1), fields.get("Labels")
    names = None
    if count > 1 and isinstance(labels, list) and len(set(labels)) == count:
        names = labels[:count] if labels == labels[:count] * (len(labels) // count) else None
    mode = fields.get("mode")
    # Told nothing, tifffile calls any stack a composite.
    is_default = (mode, fields.get("ImageJ")) == ("composite", TIFFFILE_VERSION)
    if is_default and fields.keys().isdisjoint({"LUTs", "Ranges"}):
        return TiffMetadata(dimensions, names, may_show_channels=1 < count <= MOST_BLENDED)
    return TiffMetadata(dimensions, names, shows_channels=mode in ("composite", "color"))


def _of_ome(file: Any, series: Any) -> TiffMetadata:
    root = ElementTree.fromstring(file.ome_metadata)
    folder, own = Path(file.filehandle.dirname), root.get("UUID")
    others = (each for each in root.iterfind(".//{*}UUID") if each.text != own)
    files = list(dict.fromkeys(folder / each.get("FileName", "") for each in others))
    images = root.findall("{*}Image/{*}Pixels")
    number = 0 if series is None else next(n for n, s in enumerate(file.series) if s is series)
    if number >= len(images):
        return TiffMetadata({}, files=files)
    pixels = images[number]
    first_plane = images[number].find("{*}Plane")
    plane = {} if first_plane is None else first_plane.attrib

    def measure(name: str, attributes: Any, key: str) -> float | None:
        return Dimension.of(name, attributes.get(key), unit=attributes.get(f"{key}Unit", "µm")).step

    dimensions = {"T": Dimension("t", measure("t", pixels, "TimeIncrement"))}
    for x in "ZYX":
        step, origin = measure(x, pixels, f"PhysicalSize{x}"), measure(x, plane, f"Position{x}")
        dimensions[x] = Dimension(x.lower(), step, origin)
    names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    return TiffMetadata(dimensions, names if names and all(names) else None, files=files)


def ome_metadata_file(file: Any) -> Path | None:
    """The file that describes this one's OME set, if that is another."""
    if not file.is_ome or "BinaryOnly" not in file.ome_metadata:
        return None
    pointer = ElementTree.fromstring(file.ome_metadata).find("{*}BinaryOnly")
    return (
        None if pointer is None else Path(file.filehandle.dirname, pointer.attrib["MetadataFile"])
    )


def is_scanimage(file: Any) -> bool:
    return bool(file.pages.first.is_scanimage)


def scanimage_channels(file: Any) -> int:
    saved = _scanimage_settings(file)("hChannels.channelSave")
    return len(saved) if isinstance(saved, list | tuple) else 1


def scanimage_grid(file: Any, count: int) -> tuple[Axis, ...]:
    """The axes of so many frames. The stated length is of no use: it is the whole run's."""
    setting = _scanimage_settings(file)
    period = setting("hRoiManager.scanFramePeriod")
    depths = setting("hStackManager.actualNumSlices", "hStackManager.numSlices") or 1
    if depths == 1 or setting("hStackManager.enable") is False:
        averaged = setting("hScan2D.logAverageFactor") or 1
        return (Axis("t", count, period and period * averaged),)
    step = setting("hStackManager.actualStackZStepSize", "hStackManager.stackZStepSize")
    if setting("hFastZ.enable"):  # frames in which the focus flies back count as depths
        keys = "hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume"
        depths = setting(*keys) or depths
        if count % depths == 0:
            return Axis("t", count // depths, period and period * depths), Axis("z", depths, step)
    elif count == depths:
        return (Axis("z", depths, step),)
    elif count % depths == 0:  # one depth after another, each a short movie
        return Axis("n", depths), Axis("t", count // depths, period)
    return ()


def _scanimage_settings(file: Any) -> Callable[..., Any]:
    """A function that gives the first of some settings, whose names differ between versions."""
    page = file.pages.first
    text = page.software if page.software.startswith("SI.") else page.description
    settings = matlabstr2py(text.replace("scanimage.SI.", "SI.").rstrip("\0"))
    return lambda *keys: next((settings[f"SI.{k}"] for k in keys if f"SI.{k}" in settings), None)
