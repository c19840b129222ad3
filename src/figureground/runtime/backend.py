"""The interfaces of an inference backend."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from figureground.models.checkpoint import Checkpoint
from figureground.ops.image_ops import ImageOps


class Session(Protocol):
    """One graph, ready to run. Thread-safe."""

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Map input tensors to output tensors by name. Outputs are not reused."""


class Backend(Protocol):
    """Runs graphs and full-resolution image operations on one device."""

    device: str
    image_ops: ImageOps

    def create_session(self, checkpoint: Checkpoint, graph_name: str, input_size: int) -> Session:
        """Prepare a graph for square images of `input_size` pixels."""
