"""Stage 2: the flow encoder, the fusion modules and their decoder."""

from functools import partial
from typing import Self

import torch
from torch import Tensor

from figureground.training.augmentation import Rng
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.flow_sampler import FlowSampler
from figureground.training.msaps.frozen_prefix import FrozenPrefix
from figureground.training.msaps.motion_stage import compute_motion_inputs, compute_motion_loss, validate_motion_stage
from figureground.training.msaps.recipe import MotionRecipe
from figureground.training.msaps.stages import MsapsStages
from figureground.training.task import Batch, Task, ValidationResult


class MotionTask(Task):
    """Trains the motion predictor on videos, and on frames synthesized from images that stage 1 was not trained on."""

    recipe_type = MotionRecipe

    def __init__(self, recipe: MotionRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        self.recipe, self.stages = recipe, MsapsStages(recipe, ("motion",), device)
        self.network, self.checkpointer = self.stages.network, self.stages.checkpointer
        backbone = FrozenBackbone(recipe, self.stages)
        self.sampler = FlowSampler(recipe, self.stages.config, backbone)
        self.frozen_prefix = FrozenPrefix(self.stages, partial(compute_motion_inputs, self.network, backbone))
        caches = self.sampler.cache_motion_samples()
        self.validation_cache, *self.training_caches = map(self.frozen_prefix.cache_outputs, caches)

    def train(self, mode: bool = True) -> Self:
        self.stages.set_training_mode(mode)
        return self

    def sample_batch(self, rng: Rng) -> Batch:
        return self.sampler.sample_batch(self.training_caches, rng)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"motion": compute_motion_loss(self.network, self.frozen_prefix.get_outputs(batch), self.recipe)}

    def validate(self) -> ValidationResult:
        return validate_motion_stage(self.network, self.validation_cache, self.frozen_prefix.get_outputs, self.device)
