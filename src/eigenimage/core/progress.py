"""A hook through which long loops tell a progress bar how far they are."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

tracker: ContextVar[Callable[[Iterable[Any], int], Iterable[Any]] | None] = ContextVar(
    "tracker", default=None
)
"""Set by whoever wants to watch: takes the steps and their number, and yields the steps."""


def tracked[T](steps: Iterable[T], total: int) -> Iterator[T]:
    track = tracker.get()
    return iter(track(steps, total) if track else steps)
