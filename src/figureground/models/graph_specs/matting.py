"""The graph of the matting network, whose input size varies."""

from figureground.models.configs.matting import MattingConfig
from figureground.models.graph_specs.base import GraphSpec, GraphVariant

GRAPH_SPECS = [
    GraphSpec(
        name="matting",
        builder="figureground.networks.matting:build_matting_graph",
        list_variants=lambda: [GraphVariant("matting", 0)],
        config_class=MattingConfig,
    )
]
