"""Stage 3: the selector, on videos that stage 2 was not trained on."""

from typing import Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from figureground.networks.layers import normalize_images
from figureground.networks.msaps.selector import compute_selector_target
from figureground.training import losses
from figureground.training.augmentation import Rng
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.flow_sampler import FlowSampler
from figureground.training.msaps.frozen_prefix import FrozenPrefix
from figureground.training.msaps.motion_stage import compute_motion_inputs, compute_motion_logit
from figureground.training.msaps.recipe import FlowRecipe
from figureground.training.msaps.samples import TARGET_KEY
from figureground.training.msaps.stages import MsapsStages
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Batch, Task, ValidationResult, collate_samples, make_preview_grid


class SelectorRecipe(FlowRecipe):
    """Stage 3's settings."""

    videos_unseen: bool = Field(
        False, alias="clips_unseen", description="stage 2 used none of the videos; if false, use its validation videos"
    )
    weighted: bool = Field(True, description="weight each label by the IoU difference between the predictors")


class SelectorTask(Task):
    """Trains the selector on the label of Eq. 7."""

    recipe_type = SelectorRecipe

    def __init__(self, recipe: SelectorRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        self.recipe, self.stages = recipe, MsapsStages(recipe, ("selector",), device)
        self.network, self.checkpointer = self.stages.network, self.stages.checkpointer
        self.backbone = FrozenBackbone(recipe, self.stages)
        self.sampler = FlowSampler(recipe, self.stages.config, self.backbone)
        self.frozen_prefix = FrozenPrefix(self.stages, self._run_predictors)
        self.validation_cache, *self.training_caches = map(self.frozen_prefix.cache_outputs, self._cache_samples())

    def train(self, mode: bool = True) -> Self:
        self.stages.set_training_mode(mode)
        return self

    def sample_batch(self, rng: Rng) -> Batch:
        batch = self.sampler.sample_batch(self.training_caches, rng)
        if self.frozen_prefix.has_outputs(batch):  # No frozen stage runs, so flips and channel permutations are valid.
            axes = [axis for axis in (2, 3) if rng.random() < 0.5]
            image = batch[IMAGE_KEY].flip([axis - 1 for axis in axes])[..., rng.permutation(3).tolist()]
            batch = {key: tensor.flip(axes) for key, tensor in batch.items()} | {IMAGE_KEY: image}
        return batch

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logit, static, motion, target = self._run_selector(batch)
        weight = torch.ones_like(logit)
        if self.recipe.weighted:
            iou_difference = losses.compute_soft_iou(static, target) - losses.compute_soft_iou(motion, target)
            weight = 0.05 + 10 * iou_difference.abs()
        label = compute_selector_target(static, motion, target)
        return {"selector": F.binary_cross_entropy_with_logits(logit, label, weight)}

    def validate(self) -> ValidationResult:
        ious = []
        for samples in self.validation_cache.iterate_chunks():
            batch = collate_samples(samples, self.device)
            logit, *probabilities, target = self._run_selector(batch)
            static_iou, motion_iou = (
                losses.compute_soft_iou(values.round(), target.round()) for values in probabilities
            )
            selected_iou = motion_iou.where(logit >= 0, static_iou)
            ious.append(torch.stack([selected_iou, static_iou, motion_iou, motion_iou.maximum(static_iou)], 1))
        score_names = "selected J", "static J", "motion J", "oracle J"
        scores = dict(zip(score_names, torch.cat(ious).mean(0).tolist(), strict=True))
        return ValidationResult(scores, make_preview_grid(batch[IMAGE_KEY], target, *probabilities))

    def _cache_samples(self) -> list[SampleCache]:
        """Return the validation cache, the real training cache and, if there are images, the synthetic one."""
        recipe, sampler = self.recipe, self.sampler
        sources = recipe.create_scene_sources(sampler.image_split, "validation")
        if sources.subjects:
            caches = [sampler.cache_synthetic_samples("held-out-synthetic", recipe.validation_sample_count, sources)]
        else:
            caches = [sampler.cache_validation_frames()]
        videos = sampler.train_videos if recipe.videos_unseen else sampler.validation_videos
        sources = recipe.create_scene_sources(sampler.image_split, "reserved")
        caches.append(sampler.cache_real_samples("unseen-frames", recipe.real_sample_count, videos, sources))
        if sources.subjects:
            caches.append(sampler.cache_synthetic_samples("unseen-synthetic", recipe.synthetic_sample_count, sources))
        return caches

    def _run_predictors(self, batch: Batch) -> Batch:
        """Return the probability maps of stages 1 and 2, with the image, the flow and the target."""
        inputs = compute_motion_inputs(self.network, self.backbone, batch)
        probabilities = {
            "static": inputs["static"].sigmoid(),
            "motion": compute_motion_logit(self.network, inputs).sigmoid(),
        }
        return probabilities | {key: inputs[key] for key in (IMAGE_KEY, "flow", TARGET_KEY)}

    def _run_selector(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the selector's (B,) logit, the static and motion probability maps, and the target."""
        outputs = self.frozen_prefix.get_outputs(batch)
        flow, static, motion, target = (outputs[key].float() for key in ("flow", "static", "motion", TARGET_KEY))
        logit = self.network.selector(normalize_images(outputs[IMAGE_KEY]), flow, static, motion)
        return logit, static, motion, target
