"""Peak resident memory of the commands on a stack of 2 GB, and at the large size 20 GB.

The large size needs 60 GB of free disk, and about two hours.
"""

import numpy as np

from eigenimage import Recognizer
from eigenimage.io.formats.npy import write_array

from .harness import Case, command, made_up, scratch


def cases(size):
    if size == "tiny":
        return
    gigabytes = {"usual": 2, "large": 20}[size]
    stack, model = scratch("huge.npy"), scratch("huge.model")
    clean, rng = made_up(1000, 256, 256), np.random.default_rng(0)
    block = (clean + rng.normal(0, 8, clean.shape)).clip(0, 255).astype(np.uint8)
    count = -(-gigabytes * 10**9 // block.nbytes)
    blocks = (np.roll(block, turn, axis=2) for turn in range(count))
    write_array(stack, (count * len(block), 256, 256), block.dtype, blocks)
    jobs = [
        ["fit", stack, "--components", "18x18", "-o", model],
        ["transform", model, stack, "-o", scratch("features.npy")],
        ["reconstruct", model, stack, "-o", scratch("out.npy")],
        ["compress", stack, "--psnr", "30", "-o", scratch("out.eig")],
        ["decompress", scratch("out.eig"), "-o", scratch("out.npy")],
        ["denoise", stack, "-o", scratch("out.npy")],
    ]
    for job in jobs:
        yield Case(
            f"`eigenimage {job[0]}`, {gigabytes} GB of 256 × 256 uint8", command(*job, "--force")
        )
        scratch("out.npy").unlink(missing_ok=True)
    stack.unlink()
    yield from large_frames()
    yield from many_probes()


def large_frames():
    stack, model = scratch("frames.npy"), scratch("frames.model")
    for shape in (4, 2048, 2048), (2, 2048, 2048, 3), (40, 2048, 2048):
        np.save(stack, made_up(*shape))
        job = command("fit", stack, "-o", model, "--force")
        yield Case(f"`eigenimage fit`, {' × '.join(map(str, shape))} uint8", job)


def many_probes():
    probes, gallery = scratch("probes.npy"), scratch("memory.gallery")
    np.save(probes, images := made_up(100_000, 32, 32))
    Recognizer().fit(images[:400], np.arange(400) // 10).save(gallery)
    yield Case("`eigenimage identify`, 100,000 probes", command("identify", gallery, probes))
