"""Checkpoints fine-tuned from the first release's models have graph templates, so they run without PyTorch."""

import json
from pathlib import Path

import pytest

from figureground.models.graph_specs import get_graph_specs
from figureground.models.graph_template import find_template

CONFIGS = json.loads((Path(__file__).parent / "fixtures" / "checkpoints" / "configs.json").read_text())


@pytest.mark.parametrize("name", CONFIGS)
def test_released_config_has_templates(name):
    config = CONFIGS[name]
    graphs = [("rgbd", config["size"])]
    if "streams" not in config:
        graphs = [("still", config["look_size"]), *((graph, config["size"]) for graph in ("still", "moving", "select"))]
    assert [graph for graph, size in graphs if not find_template(get_graph_specs()[graph], config, size)] == []
