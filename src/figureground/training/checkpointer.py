"""Writes a task's network as a checkpoint."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from torch import nn

from figureground.models.checkpoint import CheckpointMetadata
from figureground.networks.weights import save_weights
from figureground.training.recipe import Recipe


class Checkpointer:
    """Saves the submodules of `network` that `metadata.trained` names.

    Args:
        network: The network in training.
        metadata: Its configuration and trained submodules, with the initial checkpoint's training data and license.
        recipe: Supplies this run's `dataset_names`, `license` and `split_method`.
        dataset_directories: The data sets. Their directory names are recorded if `recipe.dataset_names` is empty.
    """

    def __init__(
        self,
        network: nn.Module,
        metadata: CheckpointMetadata,
        recipe: Recipe,
        dataset_directories: Iterable[Path | None],
    ) -> None:
        dataset_names = recipe.dataset_names or [path.resolve().name for path in dataset_directories if path]
        self._network = network
        self._metadata = replace(
            metadata,
            training_data=list(dict.fromkeys([*metadata.training_data, *dataset_names])),
            license=recipe.license or metadata.license,
            split_method=recipe.split_method,
        )

    def save_checkpoint(self, path: Path, scores: dict[str, float]) -> None:
        """Write the current weights, with the validation `scores` stored as "held-out NAME"."""
        metadata = replace(self._metadata, scores={f"held-out {name}": value for name, value in scores.items()})
        weights = self._network.state_dict()
        save_weights(path, {key: weights[key] for key in weights if key.split(".")[0] in metadata.trained}, metadata)
