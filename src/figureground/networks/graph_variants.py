"""Checkpoints for tracing and testing the variants of a graph."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from figureground.models.checkpoint import Checkpoint
from figureground.models.graph_specs.base import GraphSpec, GraphVariant
from figureground.models.specs import WEIGHTS_DIRECTORY
from figureground.networks.drlf.network import Drlf
from figureground.networks.msaps.network import Msaps
from figureground.networks.weights import save_weights

_NETWORK_CLASSES: dict[str, Any] = {"msaps": Msaps, "drlf": Drlf}


def list_distinct_variants(spec: GraphSpec) -> list[GraphVariant]:
    """Return the first variant of each architecture and input size. Each needs one template."""
    variants: dict[str, GraphVariant] = {}
    for variant in spec.list_variants():
        variants.setdefault(format_variant_key(spec, variant), variant)
    return list(variants.values())


def format_variant_key(spec: GraphSpec, variant: GraphVariant) -> str:
    """Return a text that is equal for the variants that share a template."""
    config = _open_bundled_checkpoint(variant).metadata.config if variant.config is None else variant.config
    return repr((variant.input_size, spec.extract_architecture(config)))


def create_variant_checkpoint(spec: GraphSpec, variant: GraphVariant, directory: Path) -> Checkpoint:
    """Return the variant's bundled checkpoint or, if it has another configuration, a random one in `directory`."""
    checkpoint = _open_bundled_checkpoint(variant)
    if variant.config is None or spec.config_class is None:
        return checkpoint
    config, path = spec.config_class.from_stored(variant.config), directory / "random.safetensors"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        tensors = _NETWORK_CLASSES[checkpoint.metadata.method](config).state_dict()
        for tensor in tensors.values():
            if tensor.is_floating_point():  # Layers that start at zero would hide the layers before them.
                tensor += 0.02 * torch.rand_like(tensor) - 0.01
    save_weights(path, tensors, replace(checkpoint.metadata, config=config.to_stored()))
    return Checkpoint(path)


def _open_bundled_checkpoint(variant: GraphVariant) -> Checkpoint:
    return Checkpoint(WEIGHTS_DIRECTORY / f"{variant.checkpoint_name}.safetensors")
