"""Threads over blocks, with BLAS held to one thread: faster than BLAS's own on small products."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

MOST_THREADS = 16
"""Beyond this the interpreter lock, not the arithmetic, sets the pace."""

_this_thread = threading.local()


@cache
def _blas(scipy_is_loaded: bool) -> Any:
    # Finding the libraries takes milliseconds, so look again only when SciPy has brought its own.
    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """BLAS's thread count is global, so the first holder lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders = 0

    def __enter__(self) -> int:
        """Return the threads that BLAS had, which reflects OMP_NUM_THREADS and joblib's limits."""
        with self._lock:
            if not self._holders:
                blas = _blas("scipy.linalg" in sys.modules)
                counts = [library.num_threads for library in blas.lib_controllers]
                self._threads: int = min(counts, default=os.cpu_count() or 1)
                self._limit = blas.limit(limits=1)
            self._holders += 1
            return self._threads

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


single_blas_thread = _BlasHold()


def blas_threads_for(size: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread for a matrix of fewer than a million entries.

    Its own threads gain little there, and spin on afterwards, on cores that ours need.
    """
    return single_blas_thread if size < 10**6 else nullcontext()


@contextmanager
def as_worker() -> Iterator[None]:
    """Run as one of many workers, which starts no threads of its own."""
    was_worker = getattr(_this_thread, "is_worker", False)
    _this_thread.is_worker = True
    try:
        with single_blas_thread:
            yield
    finally:
        _this_thread.is_worker = was_worker


def map_threads(
    function: Callable[[T], U], items: Iterable[T], most: int = MOST_THREADS
) -> Iterator[U]:
    """Yield `function(item)` in order, on at most `most` threads that run only a little ahead."""
    items = list(items)
    most = min(most, len(items))
    if most < 2 or getattr(_this_thread, "is_worker", False):
        yield from map(function, items)
        return
    with single_blas_thread as allowed:
        threads = min(most, allowed)
        if threads == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(_this_thread, "is_worker", True)
        )
        running: deque[Future[U]] = deque()
        try:
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > threads + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
