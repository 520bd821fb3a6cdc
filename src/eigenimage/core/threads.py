"""Threads over blocks, with BLAS held to one thread: faster than BLAS's own on small products."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

from .progress import tracker

MOST_THREADS = 16
"""Beyond this the interpreter lock, not the arithmetic, sets the pace."""


class ProcessLock:
    """A lock that a fork or a pickle never copies while it is held."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[type[ProcessLock], tuple[()]]:
        return ProcessLock, ()

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *_: object) -> None:
        self._locks[os.getpid()].release()


class _ThisThread(threading.local):
    allowed: int | None = None
    """The threads that it may use, once it has lowered BLAS's count or is itself a worker."""


_this_thread, _blas_lock = _ThisThread(), ProcessLock()


@cache
def _blas(scipy_is_loaded: bool) -> Any:
    # Finding the libraries takes milliseconds, so look again only when SciPy has brought its own.
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_blas_thread(most: int = MOST_THREADS) -> Iterator[int]:
    """Hold BLAS to one thread, and give the threads that we may use in its place.

    That is as many as BLAS had, which reflects OMP_NUM_THREADS and joblib's limits. A limit may
    bind one thread or the whole process, and only the thread that set it can lift it. So each
    holder lowers just the libraries that it finds raised, and puts those back itself.
    """
    before, raised = _this_thread.allowed, []
    try:
        with _blas_lock:
            counts = [(each, each.num_threads) for each in _blas("scipy.linalg" in sys.modules)]
            raised = [(library, count) for library, count in counts if count > 1]
            for library, _ in raised:
                library.set_num_threads(1)
        available = (
            before or min((count for _, count in counts), default=0) or os.process_cpu_count() or 1
        )
        _this_thread.allowed = min(most, available)
        yield _this_thread.allowed
    finally:
        _this_thread.allowed = before
        with _blas_lock:
            for library, count in raised:
                library.set_num_threads(count)


def thread_count() -> int:
    """The threads that `map_threads` may use from here."""
    with single_blas_thread() as allowed:
        return allowed


def blas_threads_for(size: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread for a matrix of fewer than a million entries.

    Its own threads gain little there, and spin on afterwards, on cores that ours need.
    """
    return single_blas_thread() if size < 10**6 else nullcontext()


def as_worker[U](function: Callable[..., U], *arguments: Any) -> U:
    """Call as one of many workers, which starts no threads and shows no progress of its own."""
    settings = copy_context()
    settings.run(tracker.set, None)
    with single_blas_thread(most=1):
        return settings.run(function, *arguments)


def map_threads[T, U](
    function: Callable[[T], U], items: Iterable[T], most: int = MOST_THREADS
) -> list[U]:
    """`function(item)` for each item, on at most `most` threads."""
    items = list(items)
    with stream_threads(function, items, most, ahead=len(items)) as results:
        return list(results)


@contextmanager
def stream_threads[T, U](
    function: Callable[[T], U], items: Iterable[T], most: int = MOST_THREADS, ahead: int = 0
) -> Iterator[Iterator[U]]:
    """The results in order, from threads that run `ahead` items ahead, or just enough to be busy.

    As a context, so that the threads stop and BLAS is restored however the reader ends.
    """
    items = list(items)
    if min(most, len(items)) < 2 or _this_thread.allowed == 1:
        yield map(function, items)
        return
    with single_blas_thread() as allowed:
        threads = min(most, allowed, len(items))
        with closing(_in_order(function, items, threads, ahead or 2 * threads)) as results:
            yield results


def _in_order[T, U](
    function: Callable[[T], U], items: list[T], threads: int, ahead: int
) -> Generator[U]:
    """The reader is one of the threads: rather than wait, it takes on what has not been begun."""
    if threads == 1:
        yield from map(function, items)
        return
    queue = _helpers(os.getpid(), threads - 1)
    futures: dict[int, Future[U]] = {}
    untried: deque[int] = deque()
    try:
        for index in range(len(items)):
            for later in range(index + len(futures), min(index + ahead, len(items))):
                futures[later] = Future()
                queue.put(partial(copy_context().run, _run, futures[later], function, items[later]))
                untried.append(later)
            while untried and not futures[index].done():
                if (taken := untried.popleft()) >= index and futures[taken].cancel():
                    futures[taken] = _run(Future(), function, items[taken])
                    if isinstance(futures[taken].exception(), KeyboardInterrupt | SystemExit):
                        futures[taken].result()  # which cannot wait its turn
            yield futures[index].result()
            del futures[index]
    finally:
        wait([future for future in futures.values() if not future.cancel()])


def _run[T, U](future: Future[U], function: Callable[[T], U], item: T) -> Future[U]:
    """An error waits its turn too, so that it is always the first bad item that is reported."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(as_worker(function, item))
        except BaseException as error:
            future.set_exception(error)
    return future


@cache
def _helpers(process: int, count: int) -> SimpleQueue[Callable[[], object]]:
    """The queue of this many threads, kept because starting one takes as long as a small job.

    They are daemons: a kept ThreadPoolExecutor that Ctrl-C catches starting a thread blocks exit.
    """
    queue: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get()()

    for _ in range(count):
        threading.Thread(target=serve, name="eigenimage", daemon=True).start()
    return queue
