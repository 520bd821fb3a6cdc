import struct
import zipfile
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from eigenimage import read_stack


def test_natural_order_and_any_name(folder, noise):
    names = ["1.pgm", "2.PNG", "3", "4.happy", "9 Zoë.bmp", "10.pgm", "11.gif", "a.tif", "B.png"]
    images = noise((9, 12, 10))
    stack = read_stack(folder(dict(zip(names, images, strict=True))))
    assert stack.names == names
    assert stack.labels is None
    assert_array_equal(stack, images, strict=True)


def test_clutter_is_passed_over(folder, noise):
    image = noise()[0]
    root = folder({"s1/1.png": image, ".ipynb_checkpoints/1.png": image, "__MACOSX/1.png": image})
    for name in (".DS_Store", "s1/._1.png", "Thumbs.db", "README", "notes.txt"):
        (root / name).write_bytes(b"BM is no bitmap")
    (root / "s1/loop").symlink_to(root)
    assert read_stack(root).names == ["s1/1.png"]


@pytest.mark.parametrize("suffix", ["png", "jpg", "pgm", "gif", "bmp", "webp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_corrupt_or_empty_image_is_named(folder, noise, suffix, kept):
    root = folder({f"{i}.{suffix}": image for i, image in enumerate(noise((3, 64, 64)))})
    data = (root / f"1.{suffix}").read_bytes()
    (root / f"1.{suffix}").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(ValueError, match=rf"1\.{suffix}"):
        np.asarray(read_stack(root))


def test_pictures_that_cannot_join_are_not_passed_over(folder, noise):
    first, *others = map(Image.fromarray, noise())
    root = folder({"1.png": first})
    for name in ("2.gif", "2.tif", "2.png"):
        first.save(root / name, save_all=True, append_images=others)
        assert len(read_stack(root / name)) == 5
        with pytest.raises(ValueError, match=f"{name}: it is a stack"):
            np.asarray(read_stack(root))
        (root / name).unlink()
    (root / "2.heic").write_bytes(b"\0\0\0 ftypheic")
    with pytest.raises(ValueError, match=r"2\.heic"):
        np.asarray(read_stack(root))


def test_another_size_is_an_error_unless_resized(folder, noise):
    root = folder({"1.png": noise((12, 10)), "2.png": np.full((10, 12), 7, np.uint8)})
    with pytest.raises(ValueError, match=r"2\.png is 10 × 12.* 12 × 10.*--resize 12x10"):
        np.asarray(read_stack(root))
    stack = read_stack(root, resize=(12, 10))
    assert stack.metadata.preparation.resize == (12, 10)
    assert_array_equal(stack[1], np.full((12, 10), 7))


def test_mixed_depths_name_one_of_each(folder, noise):
    root = folder({"a.png": noise((4, 4)), "b.png": noise((4, 4), "u2")})
    with pytest.raises(ValueError, match=r"b\.png is 16-bit.*a\.png is 8-bit"):
        np.asarray(read_stack(root))


@pytest.mark.parametrize("grey_name", ["0.png", "9.png", "0.tif", "0.pgm"])
def test_one_colour_file_makes_a_colour_stack_in_any_order(folder, noise, grey_name):
    rgb = Image.fromarray(noise((12, 10, 3)))
    pictures = {
        "1.png": rgb,
        "2.png": Image.fromarray(noise((12, 10, 4))),
        "3.png": rgb.quantize(9),
    }
    pictures |= {"4.gif": rgb.quantize(9), "5.webp": rgb, "6.png": rgb.convert("LA")}
    pictures[grey_name] = rgb.convert("L")
    root = folder(pictures)
    colour, grey = read_stack(root), read_stack(root, grey=True)
    assert_array_equal(colour, [pictures[name].convert("RGB") for name in colour.names])
    expected = np.array([pictures[name].convert("L") for name in grey.names], int)
    assert np.abs(grey[:] - expected).max() <= 1


def test_a_picture_in_transparency_alone_is_refused(folder, noise):
    glyph = np.zeros((8, 8, 4), np.uint8)
    glyph[..., 3] = noise((8, 8))
    with pytest.raises(ValueError, match="transparency alone"):
        read_stack(folder({"a.png": glyph}))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_undone(tmp_path, noise, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[274] = orientation
    Image.fromarray(noise((16, 16, 3))).save(path, exif=exif)
    with Image.open(path) as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture), int)
    assert np.abs(read_stack(path)[0] - expected).max() <= 2


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_pgm_line_ends(tmp_path, line_end):
    path, header = tmp_path / "a.pgm", b"P5\n# a comment\n2 2\n255\n".replace(b"\n", line_end)
    path.write_bytes(header + b"\n\r\n\x07")
    assert read_stack(path)[0].tolist() == [[10, 13], [10, 7]]
    for converted in (b"\r\n\r\n\x07", b"\n\n\x07"):
        path.write_bytes(header + converted)
        with pytest.raises(ValueError, match="text mode"):
            read_stack(path)


def test_a_header_past_the_limit_is_refused(folder, noise):
    root = folder({"a.png": noise((8, 8)), "a.jpg": noise((8, 8)), "a.bmp": noise((8, 8))})
    png, jpeg, bmp = (bytearray((root / f"a.{s}").read_bytes()) for s in ("png", "jpg", "bmp"))
    struct.pack_into(">II", png, 16, 60000, 60000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    struct.pack_into("<II", bmp, 18, 60000, 60000)
    for data in (png, jpeg, bmp, b"P5 60000 60000 255 x", b"P2 60000 60000 255 1"):
        (root / "huge").write_bytes(data)
        with pytest.raises(ValueError, match="limit"):
            read_stack(root / "huge")


def test_folder_glob_and_zip_agree(folder, noise, tmp_path):
    names, images = ["s1/1.png", "s1/deep/2.png", "s2/1.png", "s10/1.png"], noise((4, 6, 5))
    root = folder(dict(zip(names, images, strict=True)))
    with zipfile.ZipFile(tmp_path / "faces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/faces/s1/._1.png", b"junk")
        for path in root.rglob("*"):
            archive.write(path, "faces" / path.relative_to(root))
    for place in (root, root / "**/*.png", root / "s*", tmp_path / "faces.zip"):
        stack = read_stack(place)
        assert stack.labels.tolist() == ["s1", "s1", "s2", "s10"]
        assert_array_equal(stack, images)
    assert read_stack(root / "s1*/1.png").names == ["s1/1.png", "s10/1.png"]


def test_brackets_in_a_real_name_are_no_glob(folder, noise):
    assert read_stack(folder({"run [1]/a.png": noise()[0]}) / "run [1]").names == ["a.png"]


def test_nothing_to_read(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        read_stack(tmp_path / "typo")
    with pytest.raises(ValueError, match="no file matches"):
        read_stack(tmp_path / "*.png")
    with pytest.raises(ValueError, match="holds no picture"):
        read_stack(tmp_path)
