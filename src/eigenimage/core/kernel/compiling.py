"""Numba as our loops use it: nogil, cached, and saying when it compiles."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from numba import njit
from numba.core import event


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on the first call, for the dtypes of that call."""
    # Numba names its cache after the function, and notices changes only in the function's file.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    # Where no folder can be written, each process compiles for itself. Or nothing is compiled.
    with suppress(RuntimeError, AttributeError):
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A part of compiled functions, which costs no call. It can make no array."""
    # Counting references to the arrays would take most of the time.
    return cast(F, njit(error_model="numpy", forceinline=True, _nrt=False)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("eigenimage."):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("eigenimage").warning(
        "eigenimage is compiling its loops for this CPU and type of pixel, which takes seconds."
    )


event.register("numba:compile", _Announcer())
