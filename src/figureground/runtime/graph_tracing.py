"""Traces a PyTorch graph into a template."""

import logging
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
import torch
from safetensors.numpy import load_file

from figureground.models.checkpoint import Checkpoint, get_stored_tensor_name
from figureground.models.graph_specs.base import GraphSpec
from figureground.models.graph_template import CHECKPOINT_SOURCE, GraphTemplate, WeightReference
from figureground.networks.graph import Graph
from figureground.networks.graph_builder import build_graph
from figureground.runtime.quantization import quantize_linear_layers

_MAX_FOLDED_SIZE = 1024
"""Constants with more elements stay as the nodes that compute them, which keeps a template small."""

_EXPORTER_LOCK = threading.Lock()
"""PyTorch's exporter patches global state, so it must not run on two threads."""

Origin = tuple[str, str]
"""A tensor's `WeightReference.source`, and its name in that file."""


def trace_template(spec: GraphSpec, checkpoint: Checkpoint, input_size: int, strict: bool = False) -> GraphTemplate:
    """Trace a graph. A weight that no source file holds is embedded in the template or, if `strict`, is an error."""
    with _EXPORTER_LOCK, _suppress_exporter_warnings():
        graph = build_graph(checkpoint, spec.name, input_size)
        model = _export_model(graph)
        origins = _find_weight_origins(graph.module, set(model.graph.initializers), spec, checkpoint)
        if strict and (names := graph.module.state_dict().keys() & model.graph.initializers.keys() - origins.keys()):
            raise RuntimeError(f"these tensors of {spec.name} equal none in its source files: {sorted(names)}")
        # As inputs, the weights have no values that the optimizer could fold into other constants.
        values = [model.graph.initializers.pop(name) for name in origins]
        for value in values:
            value.const_value = None
        model.graph.inputs.extend(values)
        onnxscript.optimizer.optimize_ir(model, output_size_limit=_MAX_FOLDED_SIZE)
        del model.graph.inputs[len(graph.inputs) :]
        if graph.quantized_module:
            quantize_linear_layers(model.graph, graph.quantized_module)
        used_origins = {value: origin for value, origin in zip(values, origins.values(), strict=True) if value.uses()}
        _strip_model(model, list(used_origins))
        weights = [_declare_external_weight(model.graph, value, origin) for value, origin in used_origins.items()]
        architecture = spec.extract_architecture(checkpoint.metadata.config)
        return GraphTemplate(ir.to_proto(model).SerializeToString(), weights, architecture)


def _export_model(graph: Graph) -> ir.Model:
    program = torch.onnx.export(
        graph.module,
        tuple(graph.inputs.values()),
        input_names=list(graph.inputs),
        output_names=graph.outputs,
        dynamic_shapes=tuple(graph.dynamic_axes.get(name) for name in graph.inputs) if graph.dynamic_axes else None,
        opset_version=20,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    return program.model


def _find_weight_origins(
    module: torch.nn.Module, names: set[str], spec: GraphSpec, checkpoint: Checkpoint
) -> dict[str, Origin]:
    """Return the origin of each of `module`'s tensors in `names` that has one.

    A checkpoint's tensor is matched by name, because equal tensors differ in another checkpoint. A hub file's is
    matched by value, because transformers renames them.
    """
    tensors = dict(chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)))
    aliases = defaultdict(list)
    for name, tensor in tensors.items():
        aliases[id(tensor)].append(get_stored_tensor_name(name).split("."))
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items() if name in names}
    origins: dict[str, Origin] = {}
    stored_arrays = load_file(checkpoint.path) if spec.config_class else {}
    for name, array in arrays.items():
        for suffix in (".".join(parts[index:]) for parts in aliases[id(tensors[name])] for index in range(len(parts))):
            if suffix in stored_arrays and np.array_equal(stored_arrays[suffix], array):
                origins[name] = CHECKPOINT_SOURCE, suffix
                break
    for file in spec.hub_files:
        # Only transformers' modules hold hub weights. Without one, the file need not be downloaded.
        if any(type(submodule).__module__.startswith("transformers.") for submodule in module.modules()):
            hub_names = {(array.shape, array.tobytes()): name for name, array in load_file(file.fetch_file()).items()}
            for name, array in arrays.items():
                if name not in origins and (hub_name := hub_names.get((array.shape, array.tobytes()))):
                    origins[name] = file.repository, hub_name
    return origins


def _strip_model(model: ir.Model, weights: list[ir.Value]) -> None:
    """Remove stack traces, which hold local paths, and the names and shapes of intermediate values."""
    graph = model.graph
    interface = [*graph.inputs, *graph.outputs]
    values = [*weights, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    for item in (graph, *graph, *interface, *values):
        item.metadata_props.clear()  # type: ignore[attr-defined]
    for node in graph:
        node.name = None
    for index, value in enumerate(values):
        if value not in interface:
            value.name = f"_{index}"
            if value.producer():
                value.shape = value.type = None


def _declare_external_weight(graph: ir.Graph, value: ir.Value, origin: Origin) -> WeightReference:
    assert value.name and value.dtype and value.shape is not None
    value.const_value = ir.ExternalTensor("none", None, None, value.dtype, shape=value.shape, name=value.name)
    graph.register_initializer(value)
    return WeightReference(value.name, *origin, value.dtype.numpy().name, list(value.shape.numpy()))


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """Silence the exporter and the optimizer, whose warnings are addressed to developers."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
