"""The compressed file, which docs/formats/compressed.md specifies.

`goals.py` turns what is asked for into a `Scheme`, `passes.py` runs it over the chunks, and
`bands.py` codes each band: by a learned transform that `bounds.py` then holds to its promises, or
by `lossless.py`. Those modules load Numba, so they are imported on use.
"""

from .compressing import compress
from .decompressing import decompress
from .result import Compression

__all__ = ["Compression", "compress", "decompress"]
