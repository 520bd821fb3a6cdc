"""The compressed file, which docs/formats/compressed.md specifies.

It is a transform coder. A lapped transform is learned from the stack's own tiles, and its
coefficients are quantised and range-coded. Corrections then bound the errors of pixels and of sums.
Read, in order:

1. `compressing.py` and `goals.py`: from the loss that is asked for to a `Scheme`. `tuning.py`
   chooses its tiles. `landing.py` finds its step, with `search.py`, `rate_model.py` and
   `rate_control.py`; `smallest.py` takes over where corrections would fill the file.
2. `passes.py` and `bands.py`: that scheme, run over the stack a band of rows at a time.
3. `transform.py`, `learning.py` and `subbands.py`: the transform, and the coding of its output.
4. `corrector.py` and `regions.py`: the corrections, for the regions of `boxes.py` and
   `isophotes.py`. `background.py` tells the scenes that need the most.
5. `lossless.py`, `predictive.py` and `predictors.py`: the way with no loss.
6. `reading.py`: the way back.

These load Numba, so they are imported on use. Constants that name no other source were set by
`python -m benchmarks.compression`.
"""

from .compressing import compress
from .decompressing import decompress
from .result import Compression

__all__ = ["Compression", "compress", "decompress"]
