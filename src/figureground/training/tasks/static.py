"""Stage 1: saliency from labeled images, and depth from RGB-D pairs."""

from typing import Self

import torch
from torch import Tensor

from figureground.training.augmentation import Rng
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.recipe import StaticRecipe
from figureground.training.msaps.stages import MsapsStages
from figureground.training.msaps.static_sampler import StaticSampler
from figureground.training.msaps.static_stage import compute_static_losses, validate_static_stage
from figureground.training.task import Batch, Task, ValidationResult


class StaticTask(Task):
    """Trains the static predictor on target masks and depth maps."""

    recipe_type = StaticRecipe

    def __init__(self, recipe: StaticRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        self.recipe, self.stages = recipe, MsapsStages(recipe, ("static",), device)
        self.network, self.checkpointer = self.stages.network, self.stages.checkpointer
        self.backbone = FrozenBackbone(recipe, self.stages)
        self.sampler = StaticSampler(recipe, self.stages.config, self.backbone)

    def train(self, mode: bool = True) -> Self:
        self.stages.set_training_mode(mode)
        return self

    def sample_batch(self, rng: Rng) -> Batch:
        return self.sampler.sample_batch(rng)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return compute_static_losses(self.network.static, self.backbone, batch, self.recipe)[1]

    def validate(self) -> ValidationResult:
        return validate_static_stage(self.network.static, self.backbone, self.sampler)
