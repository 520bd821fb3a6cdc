"""Reading and writing stacks."""

import itertools
import os
from functools import partial

import mrcfile
import numpy as np
import tifffile
from PIL import Image
from skimage.io import imread_collection

from eigenimage import read_stack, write_stack

from .harness import Case, command, made_up, scratch, script

COUNTS = {"tiny": 10, "usual": 10_000, "large": 100_000}

FOLDERS = [
    # suffix, image shape, how many times fewer files than the count, target
    ("png", (64, 64), 1, 2),
    ("pgm", (64, 64), 1, 1),
    ("png", (28, 28), 1, 2),
    ("jpg", (111, 93, 3), 5, 2),
    ("tif", (64, 64), 5, 2),
    ("png", (1024, 1024), 250, 2),
]
STACKS = {
    "npy": ("NumPy", np.load, np.save),
    "tif": ("tifffile", tifffile.imread, partial(tifffile.imwrite, photometric="minisblack")),
    "mrcs": ("mrcfile", mrcfile.read, partial(mrcfile.write, overwrite=True)),
}


def cases(size):
    count = COUNTS[size]
    for suffix, shape, fewer, target in FOLDERS:
        yield read_folder(made_up(max(1, count // fewer), *shape), suffix, target)
    yield write_folder(made_up(count // 5, 64, 64))
    images = made_up(count, 64, 64, dtype="uint16")
    for suffix in STACKS:
        yield from stack_file(images, suffix)
    yield read_packed_tiff(images[: count // 5])
    path = scratch(f"{count}.npy")
    peer = script(f"import numpy; a = numpy.load({str(path)!r}); print(a.min(), a.max())")
    yield Case(f"`info`, {describe(images)} .npy", command("info", path), {"NumPy": peer}, None)


def describe(images):
    return " × ".join(f"{size:,}" for size in images.shape)


def read(path):
    return np.asarray(read_stack(path))


def same_pixels(ours, theirs):
    return "same pixels" if all(np.array_equal(ours, t) for t in theirs.values()) else "DIFFERENT"


def save_with_pillow(folder, images, suffix):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number:06}.{suffix}")


def read_folder(images, suffix, target):
    folder = scratch(f"{describe(images)} {suffix}")
    save_with_pillow(folder, images, suffix)
    peers = {
        "Pillow loop": lambda: np.stack(
            [np.asarray(Image.open(x)) for x in sorted(folder.iterdir())]
        ),
        "scikit-image": lambda: imread_collection(str(folder / "*")).concatenate(),
    }
    job = f"read a folder of {suffix.upper()}, {describe(images)}"
    return Case(job, partial(read, folder), peers, target, check=same_pixels)


def write_folder(images):
    runs = itertools.count()
    return Case(
        f"write a folder of PNG, {describe(images)}",
        lambda: write_stack(scratch(f"{len(images)} ours {next(runs)}"), images),
        {
            "Pillow loop": lambda: save_with_pillow(
                scratch(f"{len(images)} {next(runs)}"), images, "png"
            )
        },
    )


def stack_file(images, suffix):
    """Both sides only move bytes to or from the kernel, so these have no target."""
    peer, load, save = STACKS[suffix]
    path, ours, theirs = (scratch(f"{name}{len(images)}.{suffix}") for name in ("", "a", "b"))
    save(path, images)

    def save_durably():
        save(theirs, images)
        with theirs.open("r+b") as file:
            os.fsync(file.fileno())

    job = f".{suffix}, {describe(images)} uint16"
    yield Case(
        f"read {job}", partial(read, path), {peer: partial(load, path)}, None, check=same_pixels
    )
    write = partial(write_stack, ours, images, overwrite=True)
    yield Case(f"write {job}", write, {f"{peer} and fsync": save_durably}, None)


def read_packed_tiff(images):
    path = scratch(f"deflated {len(images)}.tif")
    tifffile.imwrite(path, images, photometric="minisblack", compression="zlib")
    peers = {"tifffile": partial(tifffile.imread, path)}
    job = f"read deflated .tif, {describe(images)} uint16"
    return Case(job, partial(read, path), peers, None, check=same_pixels)
