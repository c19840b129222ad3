"""Builds a graph's PyTorch module."""

import pkgutil

from figureground.models.checkpoint import Checkpoint
from figureground.models.graph_specs import get_graph_specs
from figureground.networks.graph import Graph


def build_graph(checkpoint: Checkpoint, graph_name: str, input_size: int) -> Graph:
    """Build a graph in inference mode, with its weights, for square images of `input_size` pixels."""
    graph: Graph = pkgutil.resolve_name(get_graph_specs()[graph_name].builder)(checkpoint, graph_name, input_size)
    graph.module.eval().requires_grad_(False)
    return graph
