"""Fine-tuning on a user's frames and masks: both predictors and the crop pass, jointly."""

from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from figureground.training import losses
from figureground.training.augmentation import Rng
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.flow_sampler import FlowSampler
from figureground.training.msaps.motion_stage import compute_motion_inputs, compute_motion_loss, validate_motion_stage
from figureground.training.msaps.prompts import add_training_prompt
from figureground.training.msaps.recipe import MotionRecipe
from figureground.training.msaps.samples import TARGET_KEY, get_target
from figureground.training.msaps.stages import MsapsStages
from figureground.training.msaps.video_samples import cache_crop_samples
from figureground.training.task import Batch, Task, ValidationResult, collate_samples

CROP_KEY_PREFIX = "crop_"


class FinetuneTask(Task):
    """A batch holds full frames with flow, and prompted crops under keys that start with `CROP_KEY_PREFIX`."""

    recipe_type = MotionRecipe

    def __init__(self, recipe: MotionRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        self.recipe, self.stages = recipe, MsapsStages(recipe, ("static", "motion"), device)
        self.network, self.checkpointer = self.stages.network, self.stages.checkpointer
        self.backbone = FrozenBackbone(recipe, self.stages)
        self.sampler = FlowSampler(recipe, self.stages.config, self.backbone)
        self.validation_cache, *self.training_caches = self.sampler.cache_motion_samples()
        self.crop_cache = cache_crop_samples(
            self.backbone, recipe.real_sample_count, self.sampler.train_videos, self.stages.config.video_input_size
        )

    def train(self, mode: bool = True) -> Self:
        self.stages.set_training_mode(mode)
        # Freeze the BatchNorm statistics, which a few correlated frames would otherwise overwrite.
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def sample_batch(self, rng: Rng) -> Batch:
        crops = collate_samples(
            [add_training_prompt(self.crop_cache.get_random_sample(rng), rng, 0) for _ in range(self.recipe.batch_size)]
        )
        frames = self.sampler.sample_batch(self.training_caches, rng)
        return frames | {CROP_KEY_PREFIX + key: tensor for key, tensor in crops.items()}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        crops = {key.removeprefix(CROP_KEY_PREFIX): batch[key] for key in batch if key.startswith(CROP_KEY_PREFIX)}
        motion_inputs, static = compute_motion_inputs(self.network, self.backbone, batch), self.network.static
        crop_features = static.encode(*self.backbone.get_encoder_inputs(crops, static))
        crop_logit = static.decode_saliency(crop_features, crops["prompt"]).logits[0]
        return {
            "static": losses.compute_structure_loss(motion_inputs["static"], motion_inputs[TARGET_KEY]),
            "crop": losses.compute_structure_loss(crop_logit, get_target(crops)),
            "motion": compute_motion_loss(self.network, motion_inputs, self.recipe),
        }

    def validate(self) -> ValidationResult:
        get_inputs = partial(compute_motion_inputs, self.network, self.backbone)
        return validate_motion_stage(self.network, self.validation_cache, get_inputs, self.device)
