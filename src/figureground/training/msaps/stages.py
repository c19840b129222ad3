"""Builds the MS-APS network that a task trains."""

from dataclasses import replace

import torch

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import CheckpointMetadata
from figureground.models.configs.msaps import PRESETS, STAGES, MsapsConfig
from figureground.models.specs import open_checkpoint
from figureground.networks.msaps.network import Msaps
from figureground.networks.weights import load_weights
from figureground.training.checkpointer import Checkpointer
from figureground.training.msaps.recipe import MsapsRecipe
from figureground.training.recipe import override_config


class MsapsStages:
    """The recipe's network on `device`, with every stage frozen except `trainable_stages`.

    Attributes:
        initial_checkpoint: The source of the initial weights, or None for a new network.
    """

    def __init__(self, recipe: MsapsRecipe, trainable_stages: tuple[str, ...], device: torch.device) -> None:
        self.trainable_stages, self.device = trainable_stages, device
        self.initial_checkpoint = open_checkpoint(recipe.initial_checkpoint) if recipe.initial_checkpoint else None
        metadata = self._get_initial_metadata(recipe)
        if missing_stages := set(STAGES[: STAGES.index(trainable_stages[0])]) - set(metadata.trained):
            raise FiguregroundError(
                f"train the {' and '.join(sorted(missing_stages))} stage first, and pass its checkpoint as start="
            )
        self.config = override_config(MsapsConfig, metadata.config, recipe.network_overrides)
        self.network = Msaps(self.config, trainable_stages if recipe.pretrained else ())
        adapter = getattr(self.network.static.encoder, "adapter", None)
        if self.initial_checkpoint:
            if self.config.boundary_features != metadata.config.get("boundary_features", False):
                # The selector's input features differ, so its weights do not fit.
                metadata = replace(metadata, trained=[stage for stage in metadata.trained if stage != "selector"])
            if not metadata.config.get("adapter_rank"):  # A new adapter keeps its initial update of 0.
                self.network.static.encoder.adapter = None
            for stage in metadata.trained:
                load_weights(self.network.get_submodule(stage), self.initial_checkpoint, f"{stage}.")
            self.network.static.encoder.adapter = adapter
        for stage in STAGES:
            self.network.get_submodule(stage).requires_grad_(stage in trainable_stages)
        if recipe.train_adapter and not (adapter and "static" in trainable_stages):
            raise FiguregroundError(
                f"train_adapter=true requires a task that trains stage 1 and network.adapter_rank above 0, "
                f"got task={recipe.task} and network.adapter_rank={self.config.adapter_rank}"
            )
        if adapter:
            adapter.requires_grad_(recipe.train_adapter)
        self.network.to(device).eval()
        trained = [stage for stage in STAGES if stage in trainable_stages or stage in metadata.trained]
        metadata = replace(metadata, config=self.config.to_stored(), trained=trained)
        self.checkpointer = Checkpointer(
            self.network, metadata, recipe, (recipe.image_directory, recipe.video_directory)
        )

    def set_training_mode(self, mode: bool) -> None:
        """Set the mode of the trainable stages. The frozen stages stay in evaluation mode."""
        for stage in self.trainable_stages:
            self.network.get_submodule(stage).train(mode)

    def _get_initial_metadata(self, recipe: MsapsRecipe) -> CheckpointMetadata:
        if self.initial_checkpoint and self.initial_checkpoint.metadata.method == "msaps":
            return self.initial_checkpoint.metadata
        if recipe.preset and not self.initial_checkpoint:
            return CheckpointMetadata("msaps", PRESETS[recipe.preset].to_stored())
        raise FiguregroundError(
            f"start must be an MS-APS checkpoint with the earlier stages trained, got {recipe.initial_checkpoint!r}"
        )
