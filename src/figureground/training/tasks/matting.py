"""The matting network, trained on tiles along the boundaries of scenes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.models.checkpoint import Checkpoint, CheckpointMetadata
from figureground.models.configs.matting import MattingConfig
from figureground.networks.matting import MattingNetwork
from figureground.networks.weights import load_weights
from figureground.training.augmentation import Rng
from figureground.training.checkpointer import Checkpointer
from figureground.training.matting.dataset import cache_scenes
from figureground.training.matting.recipe import MattingRecipe
from figureground.training.matting.tiles import sample_tile
from figureground.training.recipe import override_config
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Batch, Task, ValidationResult, collate_samples, make_preview_grid

TYPICAL_TILE_ERROR = 0.04
TILES_PER_SCENE = 2
VALIDATION_TILES_PER_SCENE = 6


class MattingTask(Task):
    """An inexact label supervises only a 4×4 average of the prediction, so that its blur is not learned."""

    recipe_type = MattingRecipe

    def __init__(self, recipe: MattingRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        start = Checkpoint(recipe.initial_checkpoint) if recipe.initial_checkpoint else None
        config = override_config(MattingConfig, start.metadata.config if start else {}, recipe.network_overrides)
        self.recipe, self.network = recipe, MattingNetwork(config)
        if start:
            load_weights(self.network, start)
        trained = [name for name, _ in self.network.named_children()]
        metadata = start.metadata if start else CheckpointMetadata("matting", config.to_stored(), trained)
        directories = recipe.image_directory, recipe.portrait_directory, recipe.pet_directory, recipe.matte_directory
        self.checkpointer = Checkpointer(self.network, metadata, recipe, directories)
        self._scenes, self._validation_scenes = cache_scenes(recipe, "train"), cache_scenes(recipe, "validation")

    def sample_batch(self, rng: Rng) -> Batch:
        batch_size, tile_size = self.recipe.batch_size, self.recipe.tile_size
        scenes = [self._scenes.get_random_sample(rng) for _ in range(0, batch_size, TILES_PER_SCENE)]
        return collate_samples(
            [sample_tile(scenes[index // TILES_PER_SCENE], tile_size, rng) for index in range(batch_size)]
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        alpha, target = self._predict_alpha(batch)
        # A value past 0 or 1 is no error where the target is at that limit, since inference clips it.
        error = (alpha - target) * ~((alpha < 0) & (target == 0) | (alpha > 1) & (target == 1))
        # Tiles in which the prior has the wrong object cannot be corrected, and would dominate the gradient.
        error = error * (TYPICAL_TILE_ERROR / (error.detach().abs().mean((1, 2, 3), keepdim=True) + 0.01)) ** 0.7
        exact_error = error * batch["is_exact"][:, None, None, None]
        return {
            "alpha": 10 * exact_error.abs().mean(),
            "gradient": 5 * sum(exact_error.diff(dim=axis).abs().mean() for axis in (2, 3)),  # type: ignore[dict-item]
            "pooled alpha": 10 * F.avg_pool2d(error, 4).abs().mean(),
        }

    def validate(self) -> ValidationResult:
        rng, errors, prior_errors = np.random.default_rng(0), [], []
        for scenes in self._validation_scenes.iterate_chunks(8):
            tiles = [sample_tile(scene, self.recipe.tile_size, rng) for scene in scenes * VALIDATION_TILES_PER_SCENE]
            batch = collate_samples(tiles, self.device)
            alpha, target = self._predict_alpha(batch)
            alpha, prior = alpha.clamp(0, 1), batch["prior"][:, None] / 255
            errors += (alpha - target).abs().mean((1, 2, 3)).tolist()
            prior_errors += (prior - target).abs().mean((1, 2, 3)).tolist()
        error, prior_error = float(np.mean(errors)), float(np.mean(prior_errors))
        scores = {"error reduction": 1 - error / max(prior_error, 1e-6), "MAD": error}
        return ValidationResult(scores, make_preview_grid(batch[IMAGE_KEY], target, prior, alpha))

    def _predict_alpha(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the unclipped prediction and its target, each (B, 1, H, W)."""
        (alpha,) = self.network(batch[IMAGE_KEY], batch["prior"], batch["is_matte"])
        return alpha[:, None].float(), batch["alpha"][:, None] / 255
