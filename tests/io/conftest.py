import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def noise():
    """Random images: noise(shape, dtype)."""
    rng = np.random.default_rng(0)

    def noise(shape=(5, 12, 10), dtype="u1"):
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            return rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("=")).astype(
                dtype
            )
        return rng.normal(size=shape).astype(dtype)

    return noise


@pytest.fixture
def folder(tmp_path):
    """Save pictures with Pillow: folder({name: array or image}) gives the folder."""

    def folder(pictures):
        for name, picture in pictures.items():
            path = tmp_path / "in" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
            known = path.suffix.lower() in Image.registered_extensions()
            image.save(path, None if known else "PNG", lossless=True)
        return tmp_path / "in"

    return folder
