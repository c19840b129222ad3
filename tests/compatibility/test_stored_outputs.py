"""The bundled models' results and graphs match `expected/`. `regenerate.py outputs` rewrites those files."""

from typing import NamedTuple

import numpy as np
import onnx
import pytest
from compatibility import inference, internals
from compatibility.support import EXPECTED_DIRECTORY, read_json


class Tolerance(NamedTuple):
    """Per-frame limits. Errors are absolute means: of alpha in levels of 255, and of the source maps in 0…1."""

    min_iou: float
    alpha_error: float
    static_error: float
    depth_error: float


# Dynamic int8 quantization amplifies rounding differences between CPUs. `fast` runs the same pipeline in float32.
INT8_TOLERANCE = Tolerance(min_iou=0.98, alpha_error=0.3, static_error=0.002, depth_error=0.03)
FLOAT32_TOLERANCE = Tolerance(min_iou=0.997, alpha_error=0.03, static_error=0.001, depth_error=0.002)
MAX_SCORE_ERROR = 0.02

RELEASED_TENSOR_NAMES = {
    "still": (["picture", "hint"], ["static", "depth"]),
    "moving": (["picture", "flow"], ["static", "depth", "motion"]),
    "select": (["picture", "flow", "static", "motion"], ["score"]),
}
DINOV2_INT8_NODE_COUNT = 72
SAM_INT8_NODE_COUNT = 97


def count_int8_nodes(graph):
    return sum(node.op_type == "MatMulInteger" for node in graph.node)


@pytest.mark.parametrize("scenario", inference.SCENARIOS)
@pytest.mark.parametrize("model_name", inference.MODELS)
def test_results_match_stored_outputs(model_name, scenario):
    tolerance = FLOAT32_TOLERANCE if model_name == "fast" else INT8_TOLERANCE
    actual = inference.summarize_results(inference.run_scenario(model_name, scenario))
    with np.load(EXPECTED_DIRECTORY / f"outputs-{model_name}.npz") as arrays:
        expected = {field: arrays[f"{scenario}.{field}"] for field in actual}

    def compute_mean_error(field):
        return np.abs(actual[field].astype(float) - expected[field]).mean((1, 2)).max()

    assert actual["alpha"].shape == expected["alpha"].shape
    mask, expected_mask = actual["alpha"] >= 128, expected["alpha"] >= 128
    assert expected_mask.any((1, 2)).all()
    assert ((mask & expected_mask).sum((1, 2)) / (mask | expected_mask).sum((1, 2))).min() >= tolerance.min_iou
    assert compute_mean_error("alpha") <= tolerance.alpha_error
    assert compute_mean_error("static") <= tolerance.static_error
    assert compute_mean_error("depth") <= tolerance.depth_error
    assert actual["score"] == pytest.approx(expected["score"], abs=MAX_SCORE_ERROR)
    if np.abs(expected["score"] - 0.5).min() > 2 * MAX_SCORE_ERROR:  # Nearer the threshold, a CPU may select either.
        assert actual["predictor"].tolist() == expected["predictor"].tolist()


@pytest.mark.parametrize("model_name", inference.EXPORTED_MODELS)
def test_exported_graphs_keep_names_shapes_and_quantization(model_name, tmp_path):
    graphs = inference.export_graphs(model_name, tmp_path)
    descriptions = {name: inference.describe_graph(graph) for name, graph in graphs.items()}
    assert descriptions == read_json(EXPECTED_DIRECTORY / "exports.json")[model_name]
    assert {name.split("-")[0] for name in graphs} == RELEASED_TENSOR_NAMES.keys()
    for name, graph in graphs.items():
        kind = name.split("-")[0]
        tensor_names = [value.name for value in graph.input], [value.name for value in graph.output]
        assert tensor_names == RELEASED_TENSOR_NAMES[kind]
        assert count_int8_nodes(graph) == (DINOV2_INT8_NODE_COUNT if model_name == "base" and kind != "select" else 0)


def test_sam_linear_layers_are_quantized():
    graphs = [onnx.load_from_string(serialized).graph for serialized in internals.get_sam_graphs()]
    assert sum(map(count_int8_nodes, graphs)) == SAM_INT8_NODE_COUNT
