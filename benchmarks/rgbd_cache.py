"""Memoizes stage 1 for the RGB-D benchmarks. It takes most of their time, and its output does not depend on depth."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file, save

from figureground.filesystem import write_bytes_atomically
from figureground.runtime.session_cache import SessionCache


@contextmanager
def memoize_stage_one(cache_directory: Path | None) -> Iterator[None]:
    """Store stage 1's outputs by checkpoint and input in `cache_directory`, or in a temporary one if it is None."""
    run_graph = SessionCache.run_graph

    def run_cached_graph(
        sessions: SessionCache, graph_name: str, image: np.ndarray, **other_inputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        if graph_name != "still":
            return run_graph(sessions, graph_name, image, **other_inputs)
        content = b"".join(array.tobytes() for array in (image, *other_inputs.values()))
        path = directory / f"{sessions.checkpoint.digest[:12]}-{hashlib.sha256(content).hexdigest()[:24]}"
        if not path.exists():
            outputs = run_graph(sessions, graph_name, image, **other_inputs)
            write_bytes_atomically(path, save(outputs), exclusive=False)
        return load_file(path)

    with TemporaryDirectory() as temporary_directory, patch.object(SessionCache, "run_graph", run_cached_graph):
        directory = cache_directory or Path(temporary_directory)
        yield
