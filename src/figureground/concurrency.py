"""Thread counts, and bounded thread pools that overlap the stages of a stream."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Self, TypeVar

import cv2

T = TypeVar("T")
R = TypeVar("R")


def get_cpu_count() -> int:
    """Return the number of cores that this process may use."""
    return cv2.getNumberOfCPUs()


def get_thread_count() -> int:
    """Return the number of compute threads: `OMP_NUM_THREADS` if it is a positive integer, or else the CPU count."""
    text = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (text.isdecimal() and int(text)) or get_cpu_count()


_worker_state = threading.local()


def get_call_thread_count() -> int:
    """Return the number of threads for one network call: all of them, or a pool worker's share."""
    return max(1, get_thread_count() // getattr(_worker_state, "call_count", 1))


CODEC_THREAD_COUNT = min(get_cpu_count(), 6)
"""Each codec thread buffers its own frames, so without the cap memory would grow with the core count."""


class _ContextThreadPool(ThreadPoolExecutor):
    """Runs each call with its submitter's context variables, so that its warnings reach the submitter's job."""

    def submit(self, function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> Future[R]:
        return super().submit(contextvars.copy_context().run, function, *arguments, **keywords)


@contextmanager
def open_thread_pool(thread_count: int, call_count: int = 1) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool. On exit, cancel its queued calls and wait for the running ones.

    Its workers divide the compute threads among `call_count` concurrent network calls, which wastes less time than
    splitting each call across all of them.
    """
    pool = _ContextThreadPool(thread_count, "figureground", lambda: setattr(_worker_state, "call_count", call_count))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_ordered(pool: Executor, function: Callable[[T], R], items: Iterable[T], prefetch_depth: int) -> Iterator[R]:
    """Map `function` over `items` in `pool`, submitting up to `prefetch_depth` items beyond the one being yielded.

    With a `prefetch_depth` of 0, `function` runs on the calling thread.
    """
    if not prefetch_depth:
        yield from map(function, items)
        return
    futures: deque[Future[R]] = deque()
    for item in items:
        futures.append(pool.submit(function, item))
        if len(futures) > prefetch_depth:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()


def pair_with_previous(items: Iterable[T]) -> Iterator[tuple[T | None, T]]:
    """Yield `(previous, item)` pairs. Unlike `itertools.tee`, this holds no reference to older items."""
    previous = None
    for item in items:
        yield previous, item
        previous = item


def prefetch_items(items: Generator[T, None, None], prefetch_depth: int) -> Generator[T, None, None]:
    """Yield `items`, none of which may be None, while another thread produces up to `prefetch_depth` more."""
    with closing(items), open_thread_pool(1) as pool:
        futures = deque(pool.submit(next, items, None) for _ in range(prefetch_depth))
        while (item := futures.popleft().result()) is not None:
            futures.append(pool.submit(next, items, None))
            yield item


class BoundedExecutor:
    """A context manager whose `submit` blocks while all threads are busy and `queue_size` calls are queued.

    A call's exception is raised by a later `submit`, or on exit. With one thread, calls run in submission order.
    """

    def __init__(self, thread_count: int = 1, queue_size: int = 2) -> None:
        self._capacity = thread_count + queue_size
        self._pool = _ContextThreadPool(thread_count, "figureground")
        self._futures: deque[Future[Any]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                for future in self._futures:
                    future.result()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Schedule `function(*arguments)`."""
        if len(self._futures) >= self._capacity:
            self._futures[0].result()
            self._futures.popleft()
        self._futures.append(self._pool.submit(function, *arguments))
