"""The compiled loops that fit and project on a CPU, and when they are worth loading.

Read `scatter.py` or `projection.py` first: they are plain loops over the few instructions of
`vectors.py`. Importing any of them imports Numba, so callers do that only if `repays` says so.
"""

import math
import os
from contextvars import ContextVar

IN_A_PROGRAM = 2**25
"""Fewer products take BLAS about a millisecond, which is not worth a compilation."""
IN_A_COMMAND = 2**37
"""About the products on which the kernel wins back the 0.4 s that each process takes to load it."""

fewest_products = ContextVar("fewest_products", default=IN_A_PROGRAM)


def repays(shape: tuple[int, ...], products_a_pixel: int) -> bool:
    """Whether a job on a stack of this shape is large enough for the kernel."""
    can_compile = os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
    return can_compile and math.prod(shape) * products_a_pixel >= fewest_products.get()
