"""Split files and hyperstacks go in whole, and come out as other programs expect them."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from eigenimage import compress, decompress, denoise, read_stack, write_stack

HYPER = np.random.default_rng(0).poisson(50, (6, 4, 2, 20, 18)).astype("u2")
"""Time, depth, channel, row and column."""
FLAT = np.moveaxis(HYPER, 2, -1).reshape(24, 20, 18, 2)
MOVIE = FLAT[..., 0]
NAMES = ("GFP", "Zoë & <red>")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_described(stack, origin=True):
    facts = stack.metadata
    assert [axis[:2] for axis in facts.axes] == [("t", 6), ("z", 4)]
    assert_allclose([axis.step for axis in facts.axes], (0.1, 2))
    assert_allclose(facts.pixel_size, (0.5, 0.25))
    assert (facts.channel_names, facts.rgb) == (NAMES, False)
    if origin:
        assert_allclose((facts.axes[1].origin, *facts.origin), (-4, 10, 20))


def labelled():
    coordinates = {
        "T": 0.1 * np.arange(6),
        "Z": ("Z", -4000 + 2000.0 * np.arange(4), {"units": "nm"}),
        "C": list(NAMES),
        "Y": 10 + 0.5 * np.arange(20),
        "X": 20 + 0.25 * np.arange(18),
    }
    return xarray.DataArray(HYPER, coordinates, list("TZCYX"))


def as_imagej(path):
    facts = {"axes": "TZCYX", "unit": "\\u00C5", "yunit": "nm", "zunit": "um", "spacing": 2}
    facts |= {"finterval": 100, "tunit": "ms", "xorigin": -80, "yorigin": -20, "zorigin": 2}
    facts["Labels"] = list(NAMES) * 24
    tifffile.imwrite(path, HYPER, kind="imagej", resolution=(1 / 2500, 1 / 500), metadata=facts)


def as_ome(path):
    sizes = {
        "PhysicalSizeZ": 2,
        "PhysicalSizeY": 0.5,
        "PhysicalSizeX": 250,
        "PhysicalSizeXUnit": "nm",
    }
    plane = {f"Position{x}": [at] * 48 for x, at in zip("ZYX", (-4, 10, 20), strict=True)}
    facts = {"axes": "ZCTYX", "TimeIncrement": 0.1, "Plane": plane, **sizes}
    facts["Channel"] = {"Name": list(NAMES)}
    tifffile.imwrite(
        path, HYPER.transpose(1, 2, 0, 3, 4), kind="ome", compression="zlib", metadata=facts
    )


def as_ngff(path):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    image = group.create_group("0")
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    levels = []
    for step in (1, 2):
        image.create_array(f"s{step}", data=HYPER.swapaxes(1, 2)[..., ::step, ::step].copy())
        changes = [{"type": "scale", "scale": [100, 1, 2, step / 2, step / 4]}]
        changes += [{"type": "translation", "translation": [0, 0, -4, 10, 20]}]
        levels.append({"path": f"s{step}", "coordinateTransformations": changes})
    image.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": levels}]
    image.attrs["omero"] = {"channels": [{"label": name} for name in NAMES]}


SOURCES = {"in.tif": as_imagej, "in.ome.tif": as_ome, "in.ome.zarr": as_ngff}
OUTPUTS = ["out.tif", "out.ome.tif", "out.ome.zarr", "out.zarr", "out.h5"]


@pytest.mark.parametrize("name", SOURCES)
def test_stated_axes_need_no_option(name):
    SOURCES[name](name)
    stack = read_stack(name)
    assert_array_equal(stack, FLAT)
    assert_array_equal(stack[3:13], FLAT[3:13])
    assert_described(stack)


@pytest.mark.parametrize("order", ["TZCYX", "CXZYT"])
@pytest.mark.parametrize("lazy", [False, True])
def test_labelled_arrays_keep_their_axes(order, lazy):
    array = labelled().transpose(*order)
    write_stack("out.tif", denoise(array.chunk(T=2) if lazy else array, sigma=0, lazy=True))
    assert_array_equal(tifffile.imread("out.tif"), HYPER)
    assert_described(read_stack("out.tif"))


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("job", ["denoise", "reconstruct", "compress"])
def test_all_metadata_survives_every_job(run, job, output):
    as_imagej("in.tif")
    steps = {
        "denoise": [["denoise", "in.tif"]],
        "reconstruct": [["fit", "in.tif", "-o", "model"], ["reconstruct", "model", "in.tif"]],
        "compress": [["compress", "in.tif", "-o", "a.eig", "--psnr", 30], ["decompress", "a.eig"]],
    }[job]
    for step in [*steps[:-1], [*steps[-1], "-o", output]]:
        assert run(*step, "--json").json
    assert read_stack(output).shape == FLAT.shape
    assert_described(read_stack(output))


@pytest.mark.parametrize("output", OUTPUTS[:3])
def test_the_formats_own_fields_say_it_all(output, monkeypatch):
    write_stack(output, labelled())
    monkeypatch.setattr("eigenimage.io.formats.tiff.NOTES_TAG", 65_000)
    monkeypatch.setattr("eigenimage.io.formats.zarr.ATTRIBUTE", "other")
    assert_array_equal(read_stack(output), FLAT)
    assert_described(read_stack(output))


def test_ome_tiff_is_valid():
    ome_types = pytest.importorskip("ome_types")
    write_stack("out.ome.tif", labelled())
    pixels = ome_types.from_tiff("out.ome.tif", validate=True).images[0].pixels
    assert (pixels.size_t, pixels.size_z, pixels.size_c) == (6, 4, 2)
    assert (pixels.time_increment, pixels.physical_size_z, pixels.physical_size_x) == (0.1, 2, 0.25)
    assert tuple(channel.name for channel in pixels.channels) == NAMES


@pytest.mark.parametrize("images", [labelled(), MOVIE], ids=["hyperstack", "plain"])
def test_ome_zarr_is_valid(images):
    models = pytest.importorskip("ome_zarr_models.v05.image")
    write_stack("out.ome.zarr", images)
    group = zarr.open_group("out.ome.zarr")
    (image,) = models.Image.from_zarr(group).ome_attributes.multiscales
    assert "".join(axis.name for axis in image.axes) == ("tzyx" if images is MOVIE else "tczyx")
    assert_array_equal(group["0"][:], MOVIE[:, None] if images is MOVIE else HYPER.swapaxes(1, 2))
    assert_array_equal(read_stack("out.ome.zarr"), MOVIE if images is MOVIE else FLAT)


@pytest.mark.filterwarnings("error")
def test_xarray_opens_our_zarr():
    write_stack("out.zarr", labelled())
    assert_array_equal(xarray.open_zarr("out.zarr")["images"].transpose(*"tzcyx"), HYPER)


IMAGEJ = Path("/usr/share/java/ij.jar")
REPORT = """
import ij.*;
public class Report {
    public static void main(String[] paths) {
        for (String path : paths) {
            ImagePlus image = IJ.openImage(path);
            var scale = image.getCalibration();
            var last = image.getStack().getProcessor(image.getStackSize());
            last.setCalibrationTable(scale.getCTable());
            System.out.println(java.util.List.of(
                image.getNFrames(), image.getNSlices(), image.getNChannels(),
                last.getPixelValue(1, 2), scale.frameInterval,
                scale.pixelDepth, scale.pixelHeight, scale.pixelWidth, scale.getX(0)));
        }
    }
}
"""


@pytest.mark.skipif(
    not (IMAGEJ.exists() and shutil.which("javac")), reason="needs ImageJ and a JDK"
)
def test_imagej_opens_our_tiffs(monkeypatch):
    grey = np.repeat(MOVIE[..., None], 3, axis=3)
    plain = {"u1": MOVIE.astype("u1"), "i2": -MOVIE.astype("i2"), "rgb": grey.astype("u1")}
    plain |= {"u4": MOVIE.astype("u4"), "rgb16": grey, "floats": FLAT / np.float32(4)}
    for name, images in {**plain, "hyper": labelled()}.items():
        write_stack(f"{name}.tif", images)
    monkeypatch.setattr("eigenimage.io.formats.tiff_writing.CLASSIC_BYTES", 0)
    write_stack("huge.tif", labelled())
    assert_array_equal(read_stack("huge.tif"), FLAT)
    Path("Report.java").write_text(REPORT)
    files = [f"{name}.tif" for name in (*plain, "hyper", "huge")]
    line = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, "Report.java", *files]
    *simple, hyper, huge = map(json.loads, subprocess.check_output(line, text=True).splitlines())
    last = int(MOVIE[-1, 2, 1])
    assert_allclose(
        [found[:4] for found in simple],
        [
            [1, 24, 1, last],
            [1, 24, 1, -last],
            [1, 24, 1, last],
            [1, 24, 1, last],
            [24, 1, 3, last],
            [24, 1, 2, FLAT[-1, 2, 1, 1] / 4],
        ],
    )
    assert_allclose([hyper, huge], [[6, 4, 2, FLAT[-1, 2, 1, 1], 0.1, 2, 0.5, 0.25, 20]] * 2)


@pytest.mark.parametrize("suffix", [".tif", ".mrcs", ".npy", ".h5", ".zarr"])
def test_a_split_recording_is_one_stack_in_natural_order(run, suffix):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("day one")
    parts = [f"run/part_{number}{suffix}" for number in (1, 2, 10)]
    for name, images in zip(parts, np.split(MOVIE, [11, 23]), strict=True):
        write_stack(name, images)
    for given in ("run", f"run/part_*{suffix}", parts, sorted(parts)):
        assert_array_equal(read_stack(given), MOVIE)
    assert_array_equal(read_stack("run", frames=slice(9, 24, 2)), MOVIE[9::2])
    assert run("info", *sorted(parts), "--frames", "10:", "--json").json["images"] == 14


def test_a_list_that_is_no_numbered_series_keeps_its_order():
    write_stack("before.tif", MOVIE[:5])
    compress(MOVIE[5:9], "after.eig", max_error=0)
    assert_array_equal(read_stack(["before.tif", "after.eig"]), MOVIE[:9])
    assert_array_equal(read_stack([MOVIE[9:], "before.tif"]), np.r_[MOVIE[9:], MOVIE[:5]])


def test_split_hyperstacks_and_a_volume_a_file():
    for number, part in enumerate(np.split(np.arange(6), [4])):
        write_stack(f"part{number}.tif", labelled()[part])
    assert_array_equal(read_stack("part*.tif"), FLAT)
    assert_described(read_stack("part*.tif"))
    for time in range(6):
        write_stack(f"volume{time}.tif", labelled()[time])
    assert [axis[:3] for axis in read_stack("volume*").metadata.axes] == [
        ("n", 6, None),
        ("z", 4, 2),
    ]


def test_frames_of_a_hyperstack_are_its_times():
    as_imagej("in.tif")
    stack = read_stack("in.tif", frames=slice(2, 6, 2))
    assert_array_equal(stack, FLAT.reshape(6, -1)[2::2].reshape(8, 20, 18, 2))
    assert stack.metadata.axes[0] == ("t", 2, 0.2, 0.2)
    with pytest.raises(ValueError, match="2:9 are not among the 6"):
        read_stack("in.tif", frames=slice(2, 9))


@pytest.mark.parametrize(
    ("name", "images", "cause"),
    [
        ("b.tif", MOVIE[:, 1:], "b.tif holds 19 × 18 uint16"),
        ("b.tif", MOVIE.astype("u1"), "b.tif holds 20 × 18 uint8"),
        ("b.mrcs", MOVIE, "holds both"),
    ],
)
def test_files_that_are_not_one_recording(name, images, cause):
    write_stack("a.tif", MOVIE)
    write_stack(name, images)
    with pytest.raises(ValueError, match=cause):
        read_stack(".")


@pytest.mark.parametrize("layout", ["companion", "master"])
def test_any_file_of_an_ome_set_opens_it_whole(data, layout):
    shutil.copytree(data / "formats/ome" / layout, "set", copy_function=shutil.copyfile)
    Path("set").chmod(0o755)
    files = sorted(Path("set").glob("*.tiff"))
    expected = [tifffile.imread(file, key=0) for file in files]
    for given in (files[0], files[3], "set", "set/*.tiff", files):
        stack = read_stack(given)
        assert_array_equal(stack, expected)
        assert stack.metadata.axes[0][:2] == ("z", 5)
    with pytest.raises(ValueError, match="input"):
        write_stack(files[4], read_stack(files[1]), overwrite=True)
    files[2].unlink()
    with pytest.raises(ValueError, match="multifile-Z3"):
        read_stack(files[0])
    assert_array_equal(read_stack(files[1], key="pages"), expected[1:2])


def test_each_ome_series_has_its_own_pixel_size():
    with tifffile.TiffWriter("a.ome.tif") as file:
        for size in (1, 3):
            file.write(
                MOVIE, metadata={"axes": "TYX", "PhysicalSizeX": size, "PhysicalSizeY": size}
            )
    assert read_stack("a.ome.tif", key="1").pixel_size == (3, 3)


def scanimage(path, pages, **settings):
    settings = {"hChannels.channelSave": "[1;3]", "hRoiManager.scanFramePeriod": 0.025, **settings}
    software = "".join(f"SI.{key} = {value}\n" for key, value in settings.items())
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for number, page in enumerate(pages):
            file.write(
                page, software=software, description=f"frameNumbers = {number}", metadata=None
            )


def test_a_scanimage_run_that_is_split_in_mid_volume():
    depths = {"hStackManager.actualNumSlices": 4, "hStackManager.actualStackZStepSize": 2}
    for number, part in enumerate(np.split(HYPER.reshape(-1, 20, 18), [30])):
        scanimage(f"run_0000{number}.tif", part, **depths, **{"hFastZ.enable": "true"})
    stack = read_stack("run_*.tif")
    assert_array_equal(stack, FLAT)
    assert [axis[:3] for axis in stack.metadata.axes] == [("t", 6, 0.1), ("z", 4, 2)]
    assert_array_equal(read_stack("run_00000.tif"), FLAT[:15])


def test_hdf5_dimension_labels(data):
    stack = read_stack(data / "two-photon.h5")
    assert_array_equal(
        stack, h5py.File(data / "two-photon.h5")["imaging"][:].reshape(30, 64, 64, 2)
    )
    assert [axis[:3] for axis in stack.metadata.axes] == [("t", 10, None), ("z", 3, 1)]
    assert_allclose(stack.pixel_size, (0.29258788, 0.29386463))


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2)])
def test_an_mrc_volume_stays_a_volume(order):
    volume = MOVIE.astype("f4")
    with mrcfile.new("in.mrc", volume.transpose([3 - axis for axis in order[::-1]]).copy()) as file:
        header = file.header
        header.mapc, header.mapr, header.maps = order
        header.mx, header.my, header.mz = 36, 20, 24
        header.cella, header.origin, header.ispg = (36 * 1.1, 20 * 1.2, 24 * 3), (5, 6, 7), 19
        header.nxstart = -9
    compress(read_stack("in.mrc"), "a.eig", max_error=0)
    decompress("a.eig", "out.mrc")
    with mrcfile.open("out.mrc") as file:
        assert_array_equal(file.data, volume)
        assert_allclose(file.voxel_size.item(), (1.1, 1.2, 3), rtol=1e-6)
        assert (file.header.ispg, file.header.origin.item(), file.header.mx) == (19, (5, 6, 7), 36)
        assert file.header[f"n{'xyz'[order[0] - 1]}start"] == -9


def test_a_stack_of_mrc_volumes_and_a_gzipped_one():
    write_stack("out.mrc", labelled()[:, :, 0])
    assert_array_equal(mrcfile.read("out.mrc"), HYPER[:, :, 0])
    with mrcfile.new("a.map.gz", HYPER[:, :, 0], compression="gzip"):
        pass
    for name in ("out.mrc", "a.map.gz"):
        assert_array_equal(read_stack(name), MOVIE)
        assert [axis[:2] for axis in read_stack(name).metadata.axes] == [("n", 6), ("z", 4)]


@pytest.mark.parametrize(("mode", "cause"), [(4, "complex"), (101, "4-bit"), (16, "RGB")])
def test_mrc_modes_that_are_not_read(mode, cause):
    Path("a.mrc").write_bytes(struct.pack("<4i", 4, 4, 4, mode).ljust(2000, b"\0"))
    with pytest.raises(ValueError, match=f"pixels are {cause}"):
        read_stack("a.mrc")


def test_one_array_is_one_part():
    colour = np.arange(4 * 20 * 20 * 3).reshape(4, 20, 20, 3)
    np.testing.assert_array_equal(read_stack(colour), colour)
    with pytest.raises(ValueError, match="for files"):
        read_stack([colour], axes="nchw")


@pytest.mark.parametrize("channels", [3, 4])
def test_grey_weighs_alike_the_channels_that_are_no_colours(channels, tmp_path):
    images = np.random.default_rng(0).random((4, 8, 9, channels), "f4")
    write_stack(tmp_path / "a.ome.tif", read_stack([images]).annotated(rgb=False))
    assert_allclose(read_stack(tmp_path / "a.ome.tif", grey=True), images.mean(axis=3), atol=1e-6)
