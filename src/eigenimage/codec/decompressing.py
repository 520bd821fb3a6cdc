"""`decompress`."""

from typing import overload

from ..core.missing import as_given
from ..core.pixels import Pixels
from ..io.paths import StrPath


@overload
def decompress(path: StrPath) -> Pixels: ...
@overload
def decompress(path: StrPath, output: StrPath, *, overwrite: bool = False) -> None: ...
def decompress(
    path: StrPath, output: StrPath | None = None, *, overwrite: bool = False
) -> Pixels | None:
    """Give back the images of a compressed file. `read_stack` opens it lazily instead.

    Parameters
    ----------
    path : path
        What `compress` wrote.
    output : path, optional
        Stream the images here, in any format that `write_stack` writes.
    overwrite : bool, default=False
        Replace an existing output.

    Returns
    -------
    ndarray of shape (n, h, w) or (n, h, w, c), or None
        The images in their own dtype, if there is no `output`.

    References
    ----------
    The format is specified in docs/formats/compressed.md.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenimage import compress, decompress
    >>> counts = np.random.default_rng(0).poisson(5, (10, 16, 16))
    >>> _ = compress(counts, "counts.eig", max_error=0)
    >>> np.array_equal(decompress("counts.eig"), counts)
    True
    """
    from .reading import open_compressed

    stack = open_compressed(path)
    if output is None:
        return as_given(stack[:], stack)
    from ..io.writing import write_stack

    write_stack(output, stack, overwrite=overwrite)
    return None
