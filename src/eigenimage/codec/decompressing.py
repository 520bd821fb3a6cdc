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
    """Stream a compressed file's images to `output`, in any format that `write_stack` writes.

    Without `output`, return them as one array.
    """
    from .reading import open_compressed

    stack = open_compressed(path)
    if output is None:
        return as_given(stack[:], stack)
    from ..io.writing import write_stack

    write_stack(output, stack, overwrite=overwrite)
    return None
