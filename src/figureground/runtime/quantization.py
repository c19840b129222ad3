"""Rewrites a traced graph's linear layers for dynamic int8 quantization."""

from typing import Any

import numpy as np
import onnx_ir as ir

_MAX_WEIGHT = 64
"""Weights have 7 bits. Without VNNI, sums of full 8-bit products saturate."""


def quantize_linear_layers(graph: ir.Graph, module_name: str) -> None:
    """Replace each product of an activation and a weight matrix inside the module `module_name` by an int8 product.

    Activations have one scale per call, and weights one per output channel. The nodes that quantize a weight depend on
    no graph input, so they are folded when the template is filled.
    """
    activations, products = set(graph.inputs), []
    for node in graph:
        if activations.intersection(node.inputs):
            activations.update(node.outputs)
            is_in_module = f"/{module_name}" in node.metadata_props.get("namespace", "")
            if node.op_type == "MatMul" and is_in_module and node.inputs[1] not in activations:
                products.append(node)
    if not products:
        raise RuntimeError(f"quantized_module {module_name!r} matches no MatMul node in the exported graph")
    quantized_activations: dict[ir.Value | None, list[ir.Value]] = {}
    for product in products:
        _replace_product(graph, product, quantized_activations)


def _replace_product(
    graph: ir.Graph, product: ir.Node, quantized_activations: dict[ir.Value | None, list[ir.Value]]
) -> None:
    def add_node(op_type: str, *inputs: ir.Value | None, output_count: int = 1, **attributes: Any) -> list[ir.Value]:
        graph.insert_before(product, node := ir.node(op_type, inputs, attributes, num_outputs=output_count))
        return list(node.outputs)

    def add_operation(op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return add_node(op_type, *inputs, **attributes)[0]

    def add_constant(array: np.ndarray) -> ir.Value:
        return add_operation("Constant", value=ir.tensor(array))

    activation, weight = product.inputs
    maxima = add_operation("ReduceMax", add_operation("Abs", weight), add_constant(np.array([-2])), keepdims=0)
    maxima = add_operation("Max", maxima, add_constant(np.array(1e-30, np.float32)))
    weight_scales = add_operation("Div", maxima, add_constant(np.array(_MAX_WEIGHT, np.float32)))
    int8_weight = add_operation(
        "Cast", add_operation("Round", add_operation("Div", weight, weight_scales)), to=ir.DataType.INT8
    )
    if activation not in quantized_activations:
        quantized_activations[activation] = add_node("DynamicQuantizeLinear", activation, output_count=3)
    uint8_activation, scale, zero_point = quantized_activations[activation]
    sums = add_operation("MatMulInteger", uint8_activation, int8_weight, zero_point)
    # ONNX Runtime fuses exactly this pattern into one kernel.
    scales = add_operation("Mul", scale, weight_scales)
    output = add_operation("Mul", add_operation("Cast", sums, to=ir.DataType.FLOAT), scales)
    ir.convenience.replace_nodes_and_values(graph, product, [product], [], product.outputs, [output])
