"""Seeded clean stacks, the noise to put on them, and the measure of what is left."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter


def blobs(n=24, h=48, w=48):
    """Unrelated images of soft-edged ellipses, between 40 and 200."""
    rng = np.random.default_rng(1)
    rows, columns = np.ogrid[:h, :w]
    images = np.zeros((n, h, w))
    for image in images:
        for y, x, a, b, level in rng.random((4, 5)):
            inside = np.hypot((rows / h - y) / (0.1 + a / 4), (columns / w - x) / (0.1 + b / 4)) < 1
            image[inside] = level
    return 40 + 160 * gaussian_filter(images, (0, 1, 1))


def still(n=64, h=40, w=40):
    """One finely textured scene, n times."""
    texture = gaussian_filter(np.random.default_rng(2).normal(size=(h, w)), 0.7)
    return np.repeat([100 + 50 * texture], n, axis=0)


def cells(n=96, h=40, w=40):
    """Cells that flash and fade on a still background."""
    rng = np.random.default_rng(3)
    rows, columns = np.ogrid[:h, :w]
    spots = [
        np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 12) for y, x in rng.random((9, 2)) * h
    ]
    traces = lfilter([60], [1, -0.85], rng.random((n, 9)) < 0.03, axis=0)
    return still(n, h, w) + np.tensordot(traces, spots, 1)


def white(clean, sigma):
    return clean + np.random.default_rng(0).normal(0, sigma, clean.shape)


def photons(rates):
    return np.random.default_rng(0).poisson(rates).astype(float)


def rms(difference):
    return np.sqrt(np.mean(np.square(difference, dtype=float)))


def gain(clean, noisy, denoised):
    """In dB."""
    clean = clean.astype(float)
    return 20 * np.log10(rms(noisy - clean) / rms(denoised - clean))


def best_blur(clean, noisy):
    """The gain of a Gaussian blur that is told the answer."""
    widths = 0.5 * 1.3 ** np.arange(9)
    return max(gain(clean, noisy, gaussian_filter(noisy, w, axes=(1, 2))) for w in widths)
