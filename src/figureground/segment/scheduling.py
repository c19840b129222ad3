"""The thread pool that the stages of one video share, and how far each stage runs ahead."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple

from figureground.concurrency import get_thread_count, open_thread_pool
from figureground.runtime.batching import MAX_BATCH_SIZE


class PrefetchDepths(NamedTuple):
    """How many items each kind of stage processes ahead of its consumer. At 0 it runs on the calling thread.

    Attributes:
        keyframes: The networks that run on keyframes, in keyframes.
        intervals: The frames between keyframes, in intervals.
        refinement: The refiners that run on every frame, in frames.
        auxiliary: Each of the other stages (resizing, flow, matting), in frames.
    """

    keyframes: int
    intervals: int
    refinement: int
    auxiliary: int


LIVE_PREFETCH_DEPTHS = PrefetchDepths(0, 0, 0, 0)
GPU_PREFETCH_DEPTHS = PrefetchDepths(2, MAX_BATCH_SIZE, MAX_BATCH_SIZE + 1, 2)
"""A GPU is faster than one core, so the auxiliary stages also process several frames concurrently."""
MAX_CPU_CALL_COUNT = 8
MAX_STAGE_BYTES = 2**27
"""A stage buffers at most this many bytes of frames in whole keyframe intervals."""


class Scheduler(NamedTuple):
    """The arguments of `map_ordered` for one video."""

    pool: Executor
    depths: PrefetchDepths

    def limit_buffering(self, interval_bytes: int) -> "Scheduler":
        """Return a scheduler for a video in which the frames of one keyframe interval take `interval_bytes`."""
        limit, depths = MAX_STAGE_BYTES // interval_bytes, self.depths
        keyframes, intervals = min(depths.keyframes, limit), min(depths.intervals, limit)
        auxiliary = depths.auxiliary if limit > 1 else max(depths.auxiliary - 1, 0)
        return self._replace(depths=PrefetchDepths(keyframes, intervals, depths.refinement, auxiliary))


def get_cpu_call_count() -> int:
    """Return the number of concurrent network calls. One call cannot occupy every core in its smaller layers."""
    return min(max(2, get_thread_count() // 2), MAX_CPU_CALL_COUNT)


def get_cpu_prefetch_depths() -> PrefetchDepths:
    """Return the depths for this process's thread count."""
    call_count = get_cpu_call_count()
    return PrefetchDepths(call_count // 2, call_count, call_count + 1, min(call_count - 1, 3))


@contextmanager
def open_scheduler(device: str, live: bool) -> Iterator[Scheduler]:
    """Yield a scheduler for `device`. With `live`, nothing is prefetched."""
    is_cpu = device == "cpu"
    depths = LIVE_PREFETCH_DEPTHS if live else get_cpu_prefetch_depths() if is_cpu else GPU_PREFETCH_DEPTHS
    call_count = get_cpu_call_count()
    with open_thread_pool(call_count + depths.auxiliary if is_cpu else sum(GPU_PREFETCH_DEPTHS), call_count) as pool:
        yield Scheduler(pool, depths)
