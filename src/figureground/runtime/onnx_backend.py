"""The CPU backend, on ONNX Runtime."""

import threading
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import onnxruntime

from figureground.concurrency import get_call_thread_count
from figureground.models.checkpoint import Checkpoint
from figureground.ops.image_ops import CPU_IMAGE_OPS
from figureground.runtime.graph_cache import load_compiled_graph
from figureground.runtime.onnx_options import create_session_options


class OnnxSession:
    """A `Session` for the serialized ONNX model that `load_model` returns.

    ONNX Runtime fixes a session's thread count, so one is created for each count that callers have.
    """

    def __init__(self, load_model: Callable[[], bytes]) -> None:
        self._load_model, self._lock = load_model, threading.Lock()
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._output_names = [output.name for output in self._get_session().get_outputs()]

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._output_names, self._get_session().run(None, inputs), strict=True))

    def _get_session(self) -> onnxruntime.InferenceSession:
        with self._lock:
            if (thread_count := get_call_thread_count()) not in self._sessions:
                self._sessions[thread_count] = onnxruntime.InferenceSession(
                    self._load_model(), create_session_options(), providers=["CPUExecutionProvider"]
                )
            return self._sessions[thread_count]


class OnnxBackend:
    """A `Backend` that runs cached, compiled graphs."""

    device = "cpu"
    image_ops = CPU_IMAGE_OPS

    def create_session(self, checkpoint: Checkpoint, graph_name: str, input_size: int) -> OnnxSession:
        return OnnxSession(partial(load_compiled_graph, checkpoint, graph_name, input_size))
