"""Distributes items over Ray actors, and retries the items of those that crash."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from figureground.api import Model
from figureground.batch.items import BatchItem
from figureground.batch.worker import Worker, WorkerResult
from figureground.errors import FiguregroundError, format_option, is_flag_syntax_used
from figureground.run_warnings import report_warning

MAX_ATTEMPTS = 3
_WORKER_MEMORY_BYTES = 1 << 30


@dataclass(frozen=True)
class WorkerPoolConfig:
    """The number of workers, and the resources of each."""

    worker_count: int
    cpus_per_worker: int
    gpus_per_worker: float


def plan_worker_pool(
    nodes: Sequence[Mapping[str, float]], device: str, item_count: int, requested_workers: int | None
) -> WorkerPoolConfig:
    """Plan one worker per GPU or, without GPUs, one per CPU that has enough memory. Fewer workers get more CPUs each.

    Args:
        nodes: Each node's resources, as Ray lists them.
        device: The `device` argument of `figureground.load`.
        item_count: The number of items to process.
        requested_workers: Overrides the default worker count.
    """
    gpu_count = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    if device == "cuda" and not gpu_count:
        raise FiguregroundError(f"device is cuda, but Ray reports no GPU: use {format_option('device', 'cpu')}")
    nodes = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not gpu_count)]
    default_worker_count = gpu_count or int(
        sum(min(node["CPU"], node.get("memory", 0) // _WORKER_MEMORY_BYTES) for node in nodes)
    )
    worker_count = max(min(requested_workers or default_worker_count, item_count), 1)
    workers_per_gpu = -(-worker_count // gpu_count) if gpu_count else 0

    def compute_capacity(cpu_count: int) -> float:
        return sum(
            min(node["CPU"] // cpu_count, node["GPU"] * workers_per_gpu if gpu_count else worker_count)
            for node in nodes
        )

    max_cpu_count = int(max((node["CPU"] for node in nodes), default=1))
    cpu_count = next((count for count in range(max_cpu_count, 0, -1) if compute_capacity(count) >= worker_count), 1)
    return WorkerPoolConfig(worker_count, cpu_count, 1 / workers_per_gpu if gpu_count else 0)


def run_pool(
    items: Iterator[BatchItem], config: WorkerPoolConfig, load_model: Callable[[], Model], shared_path: Path
) -> Iterator[tuple[BatchItem, WorkerResult]]:
    """Yield each item and its result on completion. `items` is advanced only when a worker is idle.

    Ray's actor retries bind an item to its actor, and block indefinitely if no node can restart it. Here a worker
    receives items only after it has initialized, and a crashed worker's item goes to any idle one.
    """
    actor_class: Any = ray.remote(num_cpus=config.cpus_per_worker, num_gpus=config.gpus_per_worker)(Worker)
    pending_calls: dict[Any, tuple[Any, BatchItem | None]] = {}
    idle_workers: list[Any] = []
    retry_queue: deque[BatchItem] = deque()
    crash_counts: Counter[Path | None] = Counter()  # By source path; None counts crashes during initialization.

    def start_worker() -> None:
        worker = actor_class.remote()
        pending_calls[worker.initialize.remote(load_model, config.cpus_per_worker, shared_path)] = worker, None

    for _ in range(config.worker_count):
        start_worker()
    while True:
        while idle_workers and (item := next(items, None) or (retry_queue.popleft() if retry_queue else None)):
            worker = idle_workers.pop()
            pending_calls[worker.render_item.remote(item, is_flag_syntax_used())] = worker, item
        if idle_workers and not any(item for _, item in pending_calls.values()):
            return
        (call,), _ = ray.wait(list(pending_calls))
        worker, item = pending_calls.pop(call)
        try:
            result = ray.get(call)
        except RayError as error:
            ray.kill(worker)
            start_worker()
            crash_counts[source_path := item.source_path if item else None] += 1
            if item is None:
                if crash_counts[source_path] >= MAX_ATTEMPTS * config.worker_count:
                    raise FiguregroundError(f"workers crash before loading the model: {error}") from error
            elif crash_counts[source_path] < MAX_ATTEMPTS:
                report_warning("worker_crashed", f"a worker crashed on {source_path}, which will be retried")
                retry_queue.append(item)
            else:
                message = f"{MAX_ATTEMPTS} workers crashed on {source_path}: they may have run out of memory"
                yield item, WorkerResult(message)
            continue
        idle_workers.append(worker)
        if item:
            yield item, result
        elif result.error:
            raise FiguregroundError(result.error)
        else:
            crash_counts[None] = 0
