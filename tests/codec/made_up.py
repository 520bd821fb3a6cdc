import numpy as np
from scipy.ndimage import gaussian_filter

from eigenimage.io.container import Container, write_container


def scene(n=20, h=24, w=20, *channels, drift=0, seed=0):
    """Smooth floats in 0..1 on a shared background. With `drift`, each image is like the last."""
    rng, shape = np.random.default_rng(seed), (n, h, w, *channels)
    images = gaussian_filter(rng.normal(size=shape), (drift, 1.5, 1.5, 1)[: len(shape)])
    images += images.std() * (rng.normal(size=shape[1:]) + 0.05 * rng.normal(size=shape))
    return (images - images.min()) / (np.ptp(images) or 1)


def bytes_scene(*shape, **options):
    return np.rint(255 * scene(*shape, **options)).astype(np.uint8)


def true_psnr(images, decoded, peak=None):
    exact = np.asarray(images).astype(np.longdouble)
    peak = peak or (255 if images.dtype in (np.uint8, np.int8) else np.ptp(exact))
    errors = exact - decoded.astype(np.longdouble)
    return float(-10 * np.log10(np.mean((errors / peak) ** 2))) if errors.any() else np.inf


def contents(path):
    with Container(path) as file:
        return file.meta, {name: file.read_bytes(name) for name in file.names}


def forge(path, meta, members, version=1):
    """A file with sound checksums, whatever it holds."""
    write_container(path, "compressed", meta, members.items(), overwrite=True, version=version)
    return path


def photons(rates, dtype="u2"):
    return np.random.default_rng(0).poisson(rates).astype(dtype)


def square(inside, outside, n=96, side=48, speed=0):
    """The rates of a square that may move, and where it is."""
    rows, columns = np.ogrid[:side, :side]
    lefts = (9 + speed * np.arange(n)[:, None, None]) % (side - 12)
    is_inside = (abs(rows - 20) < 7) & (columns >= lefts) & (columns < lefts + 12)
    return np.where(is_inside, inside, outside), is_inside
