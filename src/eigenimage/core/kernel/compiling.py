"""Numba as the kernel uses it: nogil, cached, and saying when it compiles."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def compiled(function: F) -> F:
    """Compile on the first call, for the dtypes of that call."""
    # Numba names its cache after the function, and notices changes only in the function's file.
    function.__qualname__ += f"_{_SOURCES:08x}"
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        dispatcher.enable_caching()
    return cast(F, dispatcher)


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("eigenimage").warning(
        "eigenimage is compiling its kernel for this CPU and type of pixel, which takes seconds."
    )


event.register("numba:compile", _Announcer())
