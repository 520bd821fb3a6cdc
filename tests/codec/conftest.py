import pytest

from eigenimage.codec import passes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stack.eig"


@pytest.fixture
def small_bands(monkeypatch):
    """Cut even small stacks into several chunks and bands."""
    monkeypatch.setattr(passes, "BAND_VALUES", 2000)
