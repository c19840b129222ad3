"""Fills a graph template with weights, without PyTorch."""

import ctypes
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import safe_open

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import Checkpoint
from figureground.models.graph_specs.base import GraphSpec
from figureground.models.graph_template import CHECKPOINT_SOURCE, GraphTemplate, WeightReference
from figureground.runtime.onnx_options import create_session_options


def fill_template(template: GraphTemplate, spec: GraphSpec, checkpoint: Checkpoint) -> bytes:
    """Return a self-contained, serialized ONNX model. Every node that depends only on weights is folded."""
    arrays: dict[str, np.ndarray] = {}
    for source in dict.fromkeys(weight.source for weight in template.weights):
        weights = [weight for weight in template.weights if weight.source == source]
        arrays |= _read_weights(fetch_source_file(source, spec, checkpoint), weights)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options = create_session_options()
    options.add_external_initializers(list(arrays), values)
    # The higher levels emit operators that only ONNX Runtime has, and layouts for this CPU.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(path := Path(directory, "model.onnx"))
        onnxruntime.InferenceSession(template.model, options, providers=["CPUExecutionProvider"])
        _release_free_memory()
        return path.read_bytes()


def _release_free_memory() -> None:
    """Return the folding's intermediate tensors, about 400 MB, to the system. glibc would keep them."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


def fetch_source_file(source: str, spec: GraphSpec, checkpoint: Checkpoint) -> Path:
    """Return the verified safetensors file of a `WeightReference.source`."""
    if source == CHECKPOINT_SOURCE:
        checkpoint.verify_digest()
        return checkpoint.path
    return next(file for file in spec.hub_files if file.repository == source).fetch_file()


def _read_weights(path: Path, weights: list[WeightReference]) -> dict[str, np.ndarray]:
    arrays = {}
    with safe_open(path, "numpy") as file:
        names = set(file.keys())
        for initializer, _, name, dtype, shape in weights:
            if name not in names:
                raise FiguregroundError(f"cannot load {path}: missing tensor {name}")
            if (array := file.get_tensor(name)).shape != tuple(shape):
                raise FiguregroundError(
                    f"cannot load {path}: tensor {name} has shape {array.shape}, expected {tuple(shape)}"
                )
            arrays[initializer] = array.astype(dtype, copy=False)
    return arrays
