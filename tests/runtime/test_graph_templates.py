"""The package's graph templates match the PyTorch networks. `scripts/regenerate_graphs.py` rewrites them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file

from figureground import FiguregroundError
from figureground.models.checkpoint import Checkpoint, save_checkpoint
from figureground.models.graph_specs import get_graph_specs
from figureground.models.graph_template import TEMPLATE_DIRECTORY, find_template
from figureground.models.specs import open_checkpoint
from figureground.networks.graph import Graph
from figureground.networks.graph_builder import build_graph
from figureground.networks.graph_variants import create_variant_checkpoint, list_distinct_variants
from figureground.networks.weights import load_weights, save_weights
from figureground.runtime.graph_loader import fill_template
from figureground.runtime.graph_tracing import trace_template
from figureground.runtime.onnx_backend import OnnxSession

SPECS = get_graph_specs()
VARIANTS = [(name, variant) for name, spec in SPECS.items() for variant in list_distinct_variants(spec)]


def remove_quantization(template):
    """Restore each float32 product, so that int8 noise cannot hide a difference."""
    model = onnx.load_from_string(template.model)
    producers = {name: node for node in model.graph.node for name in node.output}

    def get_first_input(name, depth):
        return get_first_input(producers[name].input[0], depth - 1) if depth and name in producers else name

    for node in model.graph.node:
        product = producers.get(get_first_input(node.input[0], 1)) if node.op_type == "Mul" else None
        if product and product.op_type == "MatMulInteger" and producers[node.input[0]].op_type == "Cast":
            inputs = [get_first_input(product.input[0], 1), get_first_input(product.input[1], 3)]
            node.CopyFrom(onnx.helper.make_node("MatMul", inputs, node.output))
    return replace(template, model=model.SerializeToString())


def assert_outputs_match(graph, model, message=""):
    rng, inputs = np.random.default_rng(0), {}
    for name, example in graph.inputs.items():
        dynamic_axes, dtype = (graph.dynamic_axes or {}).get(name, ()), example.numpy().dtype
        shape = [2 * size if axis in dynamic_axes else size for axis, size in enumerate(example.shape)]
        inputs[name] = (rng.random(shape) * {"u": 256, "f": 1}.get(dtype.kind, 2)).astype(dtype)
    with torch.inference_mode():
        expected_outputs = graph.module(*map(torch.from_numpy, inputs.values()))
    outputs = OnnxSession(lambda: model).run(inputs)
    assert tuple(outputs) == graph.outputs, message
    for actual, expected in zip(outputs.values(), expected_outputs, strict=True):
        tolerance = 1e-3 * expected.abs().max().item()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False, err_msg=message)


@pytest.mark.parametrize(
    "name, variant",
    VARIANTS,
    ids=[f"{name}-{variant.checkpoint_name}-{variant.input_size}" for name, variant in VARIANTS],
)
def test_template_matches_pytorch_module(name, variant, tmp_path):
    message = f"run: python scripts/regenerate_graphs.py {name}"
    checkpoint = create_variant_checkpoint(SPECS[name], variant, tmp_path)
    template = find_template(SPECS[name], checkpoint.metadata.config, variant.input_size)
    assert template, message
    graph = build_graph(checkpoint, name, variant.input_size)
    assert (b"MatMulInteger" in template.model) == bool(graph.quantized_module), message
    assert_outputs_match(graph, fill_template(remove_quantization(template), SPECS[name], checkpoint), message)


def test_package_holds_one_small_template_per_variant():
    sizes = [path.stat().st_size for path in TEMPLATE_DIRECTORY.iterdir()]
    assert len(sizes) == len(VARIANTS)
    assert max(sizes) < 100_000


@pytest.mark.parametrize(
    "changes, graphs_with_template",
    [
        ({"key_interval": 2, "memory": 0.5, "look_size": 0}, {"still", "moving", "select"}),
        ({"boundary_features": False}, {"still", "moving", "select"}),
        ({"isam": False}, {"still", "select"}),
        ({"attention": 1}, {"select"}),
        ({"flow_size": 96}, {"still"}),
    ],
)
def test_template_depends_only_on_fields_that_affect_its_graph(changes, graphs_with_template):
    config = open_checkpoint("fast").metadata.config | changes
    assert {
        name for name in ("still", "moving", "select") if find_template(SPECS[name], config, 320)
    } == graphs_with_template


@pytest.mark.parametrize("array, message", [(None, "missing tensor"), (np.zeros(3), r"shape \(3,\), expected")])
def test_fill_template_rejects_mismatched_checkpoint(array, message, tmp_path):
    original, path = open_checkpoint("fast"), tmp_path / "model.safetensors"
    arrays = load_file(original.path) | {"selector.static_stem.0.weight": array}
    save_checkpoint(path, {name: value for name, value in arrays.items() if value is not None}, original.metadata)
    with pytest.raises(FiguregroundError, match=message):
        fill_template(find_template(SPECS["select"], original.metadata.config, 320), SPECS["select"], Checkpoint(path))


def test_traced_template_has_dynamic_axes_and_accepts_other_weights(tmp_path, monkeypatch):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = torch.nn.Conv2d(1, 1, 1), torch.nn.Conv2d(1, 1, 1)

        def forward(self, maps):
            return (self.second(self.first(maps).sin()),)

    def build_network_graph(checkpoint, *_):
        load_weights(network := Network().eval(), checkpoint)
        axes = {"maps": {0: "batch", 2: "height", 3: "width"}}
        return Graph(network, {"maps": torch.zeros(2, 1, 4, 6)}, ("output",), dynamic_axes=axes)

    def write_checkpoint(name, tensors):
        save_weights(tmp_path / name, tensors, open_checkpoint("fast").metadata)
        return Checkpoint(tmp_path / name)

    monkeypatch.setattr("figureground.runtime.graph_tracing.build_graph", build_network_graph)
    torch.manual_seed(0)
    tensors = Network().state_dict()
    # Equal weights must not be merged, nor a zero bias removed.
    traced = write_checkpoint("zeros", {name: torch.zeros_like(tensor) for name, tensor in tensors.items()})
    with ThreadPoolExecutor(2) as pool:
        template, second_template = pool.map(lambda _: trace_template(SPECS["select"], traced, 0, True), range(2))
    assert template == second_template
    other = write_checkpoint("random", tensors)
    assert_outputs_match(build_network_graph(other), fill_template(template, SPECS["select"], other))
