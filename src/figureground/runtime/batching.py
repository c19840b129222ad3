"""Dynamic batching of concurrent calls."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future

import numpy as np

MAX_BATCH_SIZE = 4

Arrays = Mapping[str, np.ndarray]


class DynamicBatcher:
    """A `Session` that merges the calls that arrive while the device is busy into one call of `run_batch`.

    Without `batchable`, it only serializes the calls.
    """

    def __init__(self, run_batch: Callable[[Arrays], Arrays], batchable: bool = True) -> None:
        self._batchable = batchable
        self._run_batch, self._device_lock = run_batch, threading.Lock()
        self._queue: deque[tuple[Arrays, Future[dict[str, np.ndarray]]]] = deque()

    def run(self, inputs: Arrays) -> dict[str, np.ndarray]:
        """Queue one sample, and run batches until its outputs are ready."""
        if not self._batchable:
            with self._device_lock:
                return dict(self._run_batch(inputs))
        future: Future[dict[str, np.ndarray]] = Future()
        self._queue.append((inputs, future))
        with self._device_lock:
            while not future.done():
                self._run_next_batch()
        return future.result()

    def _run_next_batch(self) -> None:
        requests = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_BATCH_SIZE))]
        samples, futures = zip(*requests, strict=True)
        # A device takes up to a second to initialize for each batch size, so only 1 and MAX_BATCH_SIZE are used.
        padded = samples if len(samples) == 1 else samples + samples[-1:] * (MAX_BATCH_SIZE - len(samples))
        try:
            outputs = self._run_batch({name: np.concatenate([sample[name] for sample in padded]) for name in padded[0]})
        except BaseException as error:  # Every future must be resolved, or its caller would block forever.
            for future in futures:
                future.set_exception(error)
            return
        for index, future in enumerate(futures):
            future.set_result({name: output[index : index + 1].copy() for name, output in outputs.items()})
