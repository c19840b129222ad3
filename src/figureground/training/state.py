"""The training state file, from which an interrupted run resumes."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.filesystem import atomic_write, check_format_version
from figureground.models.checkpoint import UNRECORDED_SPLIT_METHOD, get_stored_tensor_name
from figureground.models.specs import open_checkpoint
from figureground.networks.weights import load_stored_tensors
from figureground.training.recipe import Recipe

FORMAT_VERSION = 1
MUTABLE_RECIPE_KEYS = {"compile", "workers", "save_every", "validate_every"}
"""The recipe keys that may change on resuming, because they do not affect the weights."""


class TrainingProgress(NamedTuple):
    """The number of completed steps, and the best validation score so far."""

    step: int = 0
    best_score: float | None = None


def save_state(
    path: Path, recipe: Recipe, module: nn.Module, optimizer: torch.optim.Optimizer, progress: TrainingProgress
) -> None:
    """Atomically replace the state file. It is a safetensors file, without pickle."""
    tensors = {f"module.{get_stored_tensor_name(key)}": value for key, value in module.state_dict().items()}
    for index, entries in optimizer.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{key}": value for key, value in entries.items()}
    fields = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.to_stored(),
        "step": progress.step,
        "best": progress.best_score,
    }
    tensors = {key: value.contiguous() for key, value in tensors.items()}
    with atomic_write(path, overwrite=True) as temporary_path, wrap_write_errors(path):
        save_file(tensors, temporary_path, {"training": json.dumps(fields)})


def resolve_split_method(recipe: Recipe, state_path: Path | None) -> Recipe:
    """Default `recipe.split_method` to that of the state at `state_path`, if it exists, or else of the source model.

    With another method, images that the weights were trained on would enter the reserved and validation sets.
    """
    if "split_method" in recipe.model_fields_set:
        return recipe
    if state_path and state_path.exists():
        return recipe.model_copy(update={"split_method": _read_state_fields(state_path)["recipe"]["split_method"]})
    if source_model := recipe.get_source_model():
        return recipe.model_copy(update={"split_method": open_checkpoint(source_model).metadata.split_method})
    return recipe


def read_progress(path: Path, recipe: Recipe) -> TrainingProgress:
    """Return a saved run's progress, or zero progress if `path` does not exist. Raises if its recipe differs."""
    if not path.exists():
        return TrainingProgress()
    fields, settings = _read_state_fields(path), recipe.to_stored()
    differences = [
        f"{key}={stored_value!r} (got {settings.get(key)!r})"
        for key, stored_value in fields["recipe"].items()
        if settings.get(key) != stored_value and key not in MUTABLE_RECIPE_KEYS
    ]
    if differences:
        raise FiguregroundError(
            f"{path.parent} contains a run with {', '.join(differences)}: choose another directory, or pass --overwrite"
        )
    best_score = fields["best"]  # Earlier releases could store NaN.
    return TrainingProgress(fields["step"], best_score if best_score is None or math.isfinite(best_score) else None)


def load_state(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Restore the state of `module` and `optimizer`."""
    weights, state = {}, optimizer.state_dict()
    for name, tensor in load_file(path).items():
        prefix, key = name.split(".", 1)
        if prefix == "module":
            weights[key] = tensor
        else:
            index, key = key.split(".", 1)
            state["state"].setdefault(int(index), {})[key] = tensor
    load_stored_tensors(module, weights, path)
    optimizer.load_state_dict(state)


def _read_state_fields(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})["training"])
    except (SafetensorError, KeyError, ValueError) as error:
        raise FiguregroundError(f"{path} is corrupt: pass --overwrite to restart the run") from error
    check_format_version(path, fields["format_version"], FORMAT_VERSION)
    fields["recipe"].setdefault("split_method", UNRECORDED_SPLIT_METHOD)
    return fields
