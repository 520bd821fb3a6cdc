"""`denoise` beside non-local means and, where it is installed, BM3D. Both are told the noise.

`python -m benchmarks.denoising` prints the manual's quality tables, for which it needs `bm3d`,
`bm4d` and `dipy`.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from eigenimage import denoise, psnr, read_stack

from .harness import Case, command, data, made_up, orl, scratch

PEER_IMAGES = 4


def non_local_means(image, sigma):
    from skimage.restoration import denoise_nl_means

    channel_axis = -1 if image.ndim == 3 else None
    return denoise_nl_means(image, h=0.6 * sigma, sigma=sigma, channel_axis=channel_axis)


def bm3d(image, sigma):
    import bm3d  # Its licence is non-commercial, so nothing installs it.

    return bm3d.bm3d(image, sigma)


def with_noise(clean, snr):
    sigma = np.sqrt(clean.var(dtype=float) / snr)
    return (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).astype("f4"), sigma


def case(name, clean, snr, peer=non_local_means, target=2):
    noisy, sigma = with_noise(clean, snr)
    step = -(-len(clean) // (PEER_IMAGES if clean[0].size < 2**18 else 1))
    some = slice(step // 2, None, step)
    peak = float(np.ptp(clean))

    def quality(ours, peers):
        whole = psnr(clean, ours, data_range=peak)
        pair = [psnr(clean[some], x, data_range=peak) for x in (ours[some], *peers.values())]
        return f"{whole:.2f} dB; on the peer's images {pair[0]:.2f} against {pair[1]:.2f}"

    label = "BM3D" if peer is bm3d else "non-local means"
    return Case(
        f"denoise, {name}, SNR {snr}",
        lambda: denoise(noisy),
        {label: lambda: np.stack([peer(image, sigma) for image in noisy[some]])},
        target,
        scale={label: len(noisy) / len(noisy[some])},
        check=quality,
    )


def from_a_file(images):
    source, name = scratch("noisy.npy"), " × ".join(map(str, images.shape))
    np.save(source, with_noise(images, 1)[0])
    job = command("denoise", source, "-o", scratch("clean.npy"), "--force")
    return Case(f"eigenimage denoise, {name} float32", job)


def microscope(count=400, side=512):
    """Cells that flash, as a camera counts them."""
    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[:side, :side]
    cells = [np.hypot(rows - y, columns - x) <= 5 for y, x in rng.integers(side, size=(150, 2))]
    traces = lfilter([1], [1, -0.88], rng.random((count, len(cells))) < 0.01, axis=0)
    rates = 4 + 8 * np.tensordot(1 + traces.astype("f4"), np.array(cells, "f4"), 1)
    movie, source = (100 + 3 * rng.poisson(rates)).astype("u2"), scratch("movie.npy")
    np.save(source, movie)
    return Case(
        f"eigenimage denoise, {count} × {side} × {side} uint16",
        command("denoise", source, "-o", scratch("clean.npy"), "--force"),
        {"`gaussian_filter`": lambda: gaussian_filter(movie, 1)},
        1 / 3,
    )


def cases(size):
    if size == "tiny":
        yield case("one image", orl()[:1], 4)
        yield case("40 × 37 × 53", made_up(40, 37, 53), 1)
        yield from_a_file(orl()[:10])
    elif size == "usual":
        stacks = {"ORL": orl()}
        if data("hand.mrcs"):
            stacks["hand.mrcs"] = np.asarray(read_stack(data("hand.mrcs")))
        for name, clean in stacks.items():
            for snr in (1, 0.1):
                yield case(name, clean, snr, *((bm3d, 100) if find_spec("bm3d") else ()))
        yield case("100 × 96 × 128 × 3", made_up(100, 96, 128, 3), 1)
        yield case("1 × 1024 × 1024", made_up(1, 1024, 1024), 1)
        yield from_a_file(orl())
    else:
        yield case("4,000 × 112 × 92", made_up(4000, 112, 92), 1)
        yield microscope()
        yield from_a_file(made_up(40, 1024, 1024))


def mri():
    """A head, from the series that NiBabel ships: 24 slices of 96 × 128."""
    import nibabel

    series = nibabel.load(Path(nibabel.__file__).parent / "tests/data/example4d.nii.gz")
    return np.ascontiguousarray(np.asarray(series.dataobj)[..., 0].T)


def volumes():
    from skimage.data import camera

    shop, head = read_stack(data("shop.avi"), grey=True)[:48], mri()[:, 16:80, 32:96]
    yield "`shop.avi`, a quiet corner", shop[:, 60:124, 100:164]
    yield "`shop.avi`, people walking", shop[:, :64, 24:88]
    yield (
        "A pan over a photograph",
        [camera()[100 + t :, 180 + 2 * t :][:64, :64] for t in range(32)],
    )
    yield "A turning object", 255 * read_stack(data("COIL20.mat"))[:72]
    yield "An MRI volume", 255.0 * head / head.max()


def print_volumes(sigma=25):
    from bm4d import bm4d
    from dipy.denoise.localpca import mppca

    for name, clean in volumes():
        clean = np.asarray(clean, float)
        noisy = np.random.default_rng(0).normal(clean, sigma)
        last = np.moveaxis(noisy, 0, -1).copy()
        # MP-PCA takes the frames for a series of one-slice volumes.
        peers = mppca(last[:, :, None], patch_radius=[4, 4, 0])[:, :, 0], bm4d(last, sigma)
        results = *(np.moveaxis(each, -1, 0) for each in peers), denoise(noisy)
        print(name, *(f"{psnr(clean, each, data_range=255):.2f}" for each in results), sep=" | ")


def print_images(count=20):
    for name, clean in ("ORL", orl()), ("`hand.mrcs`", read_stack(data("hand.mrcs"))[:]):
        for snr in 1, 0.1:
            noisy, sigma = with_noise(clean, snr)
            some, peak = slice(0, None, len(clean) // count), float(np.ptp(clean))
            ours = denoise(noisy)
            blurs = [gaussian_filter(noisy[some], w, axes=(1, 2)) for w in 1.1 ** np.arange(20)]
            tries = blurs, [np.stack([bm3d(image, sigma) for image in noisy[some]])], [ours[some]]
            scores = [max(psnr(clean[some], x, data_range=peak) for x in each) for each in tries]
            scores.append(psnr(clean, ours, data_range=peak))
            print(f"{name}, {snr}", *(f"{score:.2f}" for score in scores), sep=" | ")


if __name__ == "__main__":
    print_images()
    print_volumes()
