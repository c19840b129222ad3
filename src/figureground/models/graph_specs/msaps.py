"""The graphs of MS-APS."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from figureground.models.configs.msaps import PRESETS, MsapsConfig
from figureground.models.graph_specs.base import GraphSpec, GraphVariant
from figureground.models.hub import HubFile
from figureground.models.specs import open_checkpoint

DINOV2_WEIGHTS = HubFile(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)

_RELEASED_CONFIGS: list[tuple[str, dict[str, Any] | None]] = [
    ("base", {}),
    (
        "fast",
        {
            "encoder": "mobilenetv3_large_100.ra_in1k",
            "look_size": 288,
            "saliency_widths": [8, 24, 48, 96, 128],
            "depth_widths": [8, 16, 32],
            "fusion_widths": [16, 32, 64],
        },
    ),
]
"""The configurations of earlier bundled weights, which the checkpoints fine-tuned from them have too."""

_PIPELINE_FIELDS = ("size", "crop_size", "flow", "keyframe_interval", "propagation_decay")
_SELECTOR_FIELDS = ("selector", "boundary_features")
_FLOW_FIELDS = ("flow_size", "flow_input")
_MOTION_FIELDS = ("flow_encoder", "fusion_widths", "corrects_static", "sources", "isam", "fpm")
_STATIC_FIELDS = ("encoder", "saliency_widths", "depth_widths", "attention", "learned_upsampling", "adapter_rank")


def _list_variants(graph_name: str) -> Iterator[GraphVariant]:
    if graph_name == "tokens":  # Only training runs it.
        return
    presets = [(name, PRESETS[name].to_stored()) for name in ("base", "fast")]  # What the built-in recipes write.
    for name, stored_config in [("base", None), ("fast", None), *_RELEASED_CONFIGS, *presets]:
        config = MsapsConfig.from_stored(
            open_checkpoint(name).metadata.config if stored_config is None else stored_config
        )
        yield GraphVariant(name, config.size, stored_config)
        if graph_name == "still":
            yield GraphVariant(name, config.video_input_size, stored_config)


GRAPH_SPECS = [
    GraphSpec(
        name=name,
        builder="figureground.networks.msaps.graphs:build_msaps_graph",
        list_variants=partial(_list_variants, name),
        config_class=MsapsConfig,
        ignored_fields=_PIPELINE_FIELDS + ignored_fields,
        hub_files=(DINOV2_WEIGHTS,),
    )
    for name, ignored_fields in {
        "tokens": _SELECTOR_FIELDS + _FLOW_FIELDS + _MOTION_FIELDS,
        "still": _SELECTOR_FIELDS + _FLOW_FIELDS + _MOTION_FIELDS,
        "moving": _SELECTOR_FIELDS,
        "select": _STATIC_FIELDS + _MOTION_FIELDS,
    }.items()
]
