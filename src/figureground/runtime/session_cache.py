"""Creates a checkpoint's sessions on first use."""

import threading

import numpy as np

from figureground.models.checkpoint import Checkpoint
from figureground.runtime.backend import Backend, Session


class SessionCache:
    """Holds one session per graph name and input size. Thread-safe."""

    def __init__(self, checkpoint: Checkpoint, backend: Backend) -> None:
        self.checkpoint, self.backend = checkpoint, backend
        self._sessions: dict[tuple[str, int], Session] = {}
        self._lock = threading.Lock()

    def run_graph(self, graph_name: str, image: np.ndarray, **other_inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Run a graph on one (S, S, 3) uint8 `image`, its `picture` tensor. Inputs and outputs have no batch axis."""
        return self.run_session(graph_name, len(image), picture=image, **other_inputs)

    def run_session(self, graph_name: str, input_size: int, /, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Run a graph on one sample. Inputs and outputs have no batch axis."""
        batch = {name: np.asarray(array)[None] for name, array in inputs.items()}
        return {name: array[0] for name, array in self.get_session(graph_name, input_size).run(batch).items()}

    def get_session(self, graph_name: str, input_size: int) -> Session:
        """Return a graph's session, whose inputs and outputs have the shapes that its module declares."""
        with self._lock:
            if (key := (graph_name, input_size)) not in self._sessions:
                self._sessions[key] = self.backend.create_session(self.checkpoint, graph_name, input_size)
            return self._sessions[key]
