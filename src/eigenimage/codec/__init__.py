"""The compressed file. docs/formats/compressed.md specifies it."""

from .reading import decompress, open_compressed
from .writing import Compression, compress

__all__ = ["Compression", "compress", "decompress", "open_compressed"]
