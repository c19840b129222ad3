"""The graph of the interpolation network."""

from figureground.models.configs.interpolation import INPUT_SIZE, InterpolationConfig
from figureground.models.graph_specs.base import GraphSpec, GraphVariant

GRAPH_SPECS = [
    GraphSpec(
        name="interpolation",
        builder="figureground.networks.interpolation:build_interpolation_graph",
        list_variants=lambda: [GraphVariant("interpolation", INPUT_SIZE)],
        config_class=InterpolationConfig,
    )
]
