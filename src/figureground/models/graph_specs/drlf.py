"""The graph of DRLF."""

from collections.abc import Iterator

from figureground.models.configs.drlf import PRESETS, DrlfConfig
from figureground.models.graph_specs.base import GraphSpec, GraphVariant
from figureground.models.specs import open_checkpoint

_RELEASED_CONFIG = {"encoder": "mobilenetv4_conv_small.e2400_r224_in1k", "size": 128, "shares": [0.7, 0.35]}
"""The configuration of the first release's weights."""


def _list_variants() -> Iterator[GraphVariant]:
    yield GraphVariant("drlf", DrlfConfig.from_stored(open_checkpoint("drlf").metadata.config).size)
    # A recipe writes its preset's configuration, whose pass weights are not calibrated.
    for config in (_RELEASED_CONFIG, _RELEASED_CONFIG | {"shares": [1.0, 1.0]}, PRESETS["drlf"].to_stored()):
        yield GraphVariant("drlf", DrlfConfig.from_stored(config).size, config)


GRAPH_SPECS = [
    GraphSpec(
        name="rgbd",
        builder="figureground.networks.drlf.graphs:build_drlf_graph",
        list_variants=_list_variants,
        config_class=DrlfConfig,
    )
]
