"""Dynamic batching."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from figureground.runtime.batching import DynamicBatcher


def test_queued_calls_are_batched_and_get_their_own_outputs():
    batch_sizes, release = [], threading.Event()

    def run_batch(inputs):
        batch_sizes.append(len(inputs["x"]))
        release.wait()
        return {"y": inputs["x"] * 2}

    batcher = DynamicBatcher(run_batch)
    with ThreadPoolExecutor(12) as pool:
        futures = [pool.submit(batcher.run, {"x": np.array([0])})]
        while not batch_sizes:
            time.sleep(0.001)
        futures += [pool.submit(batcher.run, {"x": np.array([value])}) for value in range(1, 12)]
        while len(batcher._queue) < 11:
            time.sleep(0.001)
        release.set()
    assert [future.result()["y"].tolist() for future in futures] == [[2 * value] for value in range(12)]
    assert batch_sizes == [1, 4, 4, 4]


def test_failed_batch_raises_only_in_its_callers():
    batcher = DynamicBatcher(lambda inputs: {"y": np.array([[1 / int(inputs["x"][0])]])})
    with pytest.raises(ZeroDivisionError):
        batcher.run({"x": np.array([0])})
    assert batcher.run({"x": np.array([2])})["y"] == 0.5
