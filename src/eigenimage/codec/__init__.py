"""The compressed file. docs/formats/compressed.md specifies it."""

from .compressing import compress
from .reading import decompress, open_compressed
from .writing import Compression

__all__ = ["Compression", "compress", "decompress", "open_compressed"]
