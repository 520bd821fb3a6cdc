"""How well `denoise` measures the noise: `python -m benchmarks.noise`.

Each entry is the error of the measured standard deviation, over all pixels, in per cent of the true
one. For a stack with no noise added, it is what was measured, in per cent of the stack's own.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.ndimage import gaussian_filter

from eigenimage import denoise, read_stack

from .harness import data, made_up

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def scenes():
    from denoising import scenes as drawn
    from skimage import data as photographs

    yield from ((make.__name__, make()) for make in (drawn.blobs, drawn.cells, drawn.discs))
    yield "confetti", drawn.confetti(count=30)
    yield "clouds", made_up(24, 64, 64, dtype="float32")
    for name in "camera", "brick", "text":
        yield name, getattr(photographs, name)()[None]
    files = {"ORL": "orl", "COIL": "COIL20.mat", "Yale": "YaleB_32X32.mat", "hand": "hand.mrcs"}
    files |= {"MNIST": "mnist/t10k-images-idx3-ubyte.gz", "shop": "shop.avi"}
    for name, file in files.items() if data("orl") else ():
        yield name, read_stack(data(file), grey=True)[:100, :112, :112]


def noises(clean):
    """Each kind's name, the noisy stack, and the true variance. `clean` runs from 0 to 1."""
    rng = np.random.default_rng(0)
    yield "none", clean, 0
    for sigma in 0.02, 0.07, 0.3:
        yield f"σ {sigma}", rng.normal(clean, sigma), sigma**2
    for peak in 2, 20, 200:
        yield f"{peak} ph", rng.poisson(peak * clean) / peak, clean / peak
    yield "+ read", rng.normal(rng.poisson(30 * clean), 1) / 30, (30 * clean + 1) / 900
    blurred = gaussian_filter(rng.normal(0, 0.15, clean.shape), (0, 0.5, 0.5))
    yield "blurred", clean + blurred, blurred.var()


def measured(noisy, clean):
    """The variance of each pixel, by the noise model of `denoise`."""
    found = []
    with patch("eigenimage.denoising.denoiser.make_plan", lambda c, *_: found.append(c.noise())):
        colours = denoise(noisy, lazy=True).denoisers[0].colours
    if not (noise := found[0]):
        return 0
    return colours.unit**2 * noise.variance * noise.at((clean - colours.centre) / colours.unit)


def error(noisy, clean, variance):
    sigmas = np.sqrt(np.maximum(measured(noisy, clean), 0))
    scale = np.mean(variance) or clean.var()
    return 100 * np.sqrt(np.mean((sigmas - np.sqrt(variance)) ** 2) / scale)


def main():
    rows = {}
    for name, clean in scenes():
        clean = (clean - clean.min()) / np.ptp(clean).astype(float)
        rows[name] = {kind: error(noisy, clean, v) for kind, noisy, v in noises(clean)}
    table = {name: list(row.values()) for name, row in rows.items()}
    table["mean"] = np.mean(list(table.values()), axis=0)
    print(" " * 9, *(f"{kind:>8}" for kind in rows["blobs"]))
    for name, errors in table.items():
        print(f"{name:9}", *(f"{each:8.1f}" for each in errors))


if __name__ == "__main__":
    main()
