import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from eigenimage import read_stack


def appended(path, images):
    for image in images:
        tifffile.imwrite(path, image, append=True)


def by_pillow(path, images):
    first, *others = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=others)


def mixed_compression(path, images):
    with tifffile.TiffWriter(path) as file:
        for number, image in enumerate(images):
            file.write(image, metadata=None, compression="zlib" if number % 2 else None)


def saver(**options):
    return lambda path, images: tifffile.imwrite(path, images, **options)


SAVERS = {
    "default": saver(),
    "appended": appended,
    "pillow": by_pillow,
    "mixed compression": mixed_compression,
    "imagej": saver(kind="imagej"),
    "one directory": saver(kind="imagej", truncate=True),
    "ome": saver(kind="ome", photometric="minisblack"),
    "lzw": saver(compression="lzw", predictor=True, photometric="minisblack"),
    "tiles": saver(tile=(16, 16), photometric="minisblack"),
    "big-endian bigtiff": saver(byteorder=">", bigtiff=True, photometric="minisblack"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [1, 3, 4, 9])
@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_every_frame_as_grey(path, noise, save, count):
    images = noise((count, 20, 18), "u2")
    save(path, images)
    assert_array_equal(read_stack(path)[:], images, strict=True)
    assert_array_equal(read_stack(path)[-1], images[-1])


@pytest.mark.parametrize(
    "facts",
    [{"ImageJ": "1.54f"}, {"Ranges": (0, 9) * 2}, {"Labels": ["a", "b"]}, {"mode": "color"}],
)
def test_a_composite_that_was_meant_is_one_image(path, noise, facts, caplog):
    planes = noise((2, 20, 18), "u2")
    tifffile.imwrite(path, planes, kind="imagej", metadata={"mode": "composite"} | facts)
    assert_array_equal(read_stack(path), np.moveaxis(planes, 0, 2)[None])
    assert not caplog.text


def test_one_that_may_not_have_been_says_how_it_was_read(path, noise, caplog):
    tifffile.imwrite(path, noise((6, 20, 18), "u2"), kind="imagej")
    assert read_stack(path, axes="chw").shape == (1, 20, 18, 6)
    assert not caplog.text
    assert read_stack(path).shape == (6, 20, 18)
    assert "read as 6 images" in caplog.text


@pytest.mark.parametrize("kept", [0.3, 0.7, 0.9])
@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_cut_file_is_never_a_shorter_stack(path, noise, save, kept):
    save(path, noise((9, 40, 40), "u2"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"a\.tif.*cut short"):
        np.asarray(read_stack(path))


@pytest.mark.parametrize("options", [{"kind": "imagej"}, {"kind": "ome", "compression": "zlib"}])
def test_axes_overrule_what_a_hyperstack_states(path, noise, options):
    planes = noise((5, 2, 12, 10), "u2")
    tifffile.imwrite(path, planes, metadata={"axes": "TCYX"}, **options)
    assert_array_equal(read_stack(path), planes.transpose(0, 2, 3, 1))
    assert_array_equal(read_stack(path, axes="nnhw")[3:8], planes.reshape(10, 12, 10)[3:8])
    assert_array_equal(read_stack(path, axes="n,1,h,w"), planes[:, 1])
    assert_array_equal(read_stack(path, axes="nchw"), planes.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("planar", [False, True])
def test_colour(path, noise, planar):
    images = noise((5, 12, 10, 3), "u2")
    stored = images.transpose(0, 3, 1, 2) if planar else images
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig="separate" if planar else None)
    assert_array_equal(read_stack(path), images)


def test_alpha_is_dropped(path, noise):
    images = noise((5, 12, 10, 4))
    by_pillow(path, images)
    assert_array_equal(read_stack(path), images[..., :3])


def test_unequal_pages_and_thumbnails(path, noise):
    images = noise()
    with tifffile.TiffWriter(path) as file:
        for image in images:
            file.write(image, metadata=None)
            file.write(image[::2, ::2], metadata=None, subfiletype=1)
    assert_array_equal(read_stack(path), images)
    tifffile.imwrite(path, np.full((7, 7), 9, np.uint8), append=True, metadata=None)
    with pytest.raises(ValueError, match=r"page 6 is 7 × 7.*--resize 12x10"):
        read_stack(path)
    assert_array_equal(read_stack(path, resize=(12, 10)), [*images, np.full((12, 10), 9)])
    assert_array_equal(read_stack(path, key="0"), images)


def test_ome_planes_that_were_never_written(path, noise):
    images = noise()
    tifffile.imwrite(path, images, kind="ome", metadata={"axes": "TYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeT="5"', 'SizeT="8"'))
    with pytest.raises(ValueError, match="--key pages"):
        read_stack(path)
    assert_array_equal(read_stack(path, key="pages"), images)


OME_SIZE = {"PhysicalSizeY": 0.5, "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "imagej", "resolution": (4, 2), "metadata": {"unit": "um"}},
        {"kind": "ome", "metadata": OME_SIZE},
        {"resolution": (40000, 20000), "resolutionunit": "CENTIMETER"},
    ],
)
def test_pixel_size(path, noise, options):
    tifffile.imwrite(path, noise(), **options)
    assert read_stack(path).pixel_size == pytest.approx((0.5, 0.25))
    assert read_stack(path, resize=(6, 2)).pixel_size == pytest.approx((1, 1.25))


def test_files_alike_but_for_a_tag_are_not_confused(tmp_path, noise):
    images = noise((4, 6, 5))
    for number, kind in enumerate(["minisblack", "minisblack", "miniswhite", "miniswhite"]):
        tifffile.imwrite(tmp_path / f"{number}.tif", images[number], photometric=kind)
    assert_array_equal(read_stack(tmp_path), [*images[:2], *(255 - images[2:])])


def test_a_page_past_the_limit_is_refused(path, noise):
    tifffile.imwrite(path, noise()[0], compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(60000)
    with pytest.raises(ValueError, match="limit"):
        read_stack(path)
