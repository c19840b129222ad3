"""Stage 1's supervised losses and validation."""

import numpy as np
import torch
from torch import Tensor

from figureground.networks.layers import resize_maps
from figureground.networks.msaps.static import DecoderOutput, StaticNetwork
from figureground.segment.prompts import encode_empty_prompt
from figureground.training import losses
from figureground.training.labeled_images import UNLABELED
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.prompts import add_training_prompt
from figureground.training.msaps.recipe import StaticRecipe
from figureground.training.msaps.samples import get_target
from figureground.training.msaps.static_sampler import StaticSampler
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.task import Batch, ValidationResult, collate_samples, make_preview_grid


def compute_static_losses(
    static: StaticNetwork, backbone: FrozenBackbone, batch: Batch, recipe: StaticRecipe
) -> tuple[DecoderOutput, dict[str, Tensor]]:
    """Return the saliency decoder's output and the supervised losses. The encoder runs once on the whole batch."""
    target, depth_target = get_target(batch), batch[DEPTH_KEY][:, None]
    features = static.encode(*backbone.get_encoder_inputs(batch, static))
    split_features = [level.split([len(target), len(depth_target)]) for level in features]
    saliency = static.decode_saliency([level[0] for level in split_features], batch["prompt"])
    logit, *side_logits = saliency.logits
    # An unlabeled pixel's target is its own predicted class, which moves no boundary.
    target = target.where(batch["mask"][:, None] != UNLABELED, resize_maps(logit.detach(), target.shape) > 0)
    depth_logits = static.decode_depth([level[1] for level in split_features]).logits
    if recipe.loss == "structure":
        saliency_loss, side_weight, depth_weight = losses.compute_structure_loss(logit, target), 0.3, 0.1
    else:
        saliency_loss, side_weight, depth_weight = losses.compute_bce_loss(logit, target), 1, 1
    side_losses = [losses.compute_bce_loss(side_logit, target) for side_logit in side_logits]
    depth_losses = [losses.compute_depth_loss(depth_logit, depth_target) for depth_logit in depth_logits]
    return saliency, {
        "saliency": saliency_loss,
        "side outputs": torch.stack(side_losses).sum() * side_weight,
        "depth": torch.stack(depth_losses).sum() * depth_weight,
    }


def validate_static_stage(static: StaticNetwork, backbone: FrozenBackbone, sampler: StaticSampler) -> ValidationResult:
    """Score the sampler's validation images, and its labeled RGB-D validation images if there are any."""
    scores, preview = _score_samples(static, backbone, sampler.validation_cache)
    if sampler.rgbd_validation_cache:
        scores["RGB-D J"] = _score_samples(static, backbone, sampler.rgbd_validation_cache).scores["J"]
    return ValidationResult(scores, preview)


def _score_samples(static: StaticNetwork, backbone: FrozenBackbone, cache: SampleCache) -> ValidationResult:
    rng = np.random.default_rng(0)
    unprompted_ious, prompted_ious, absolute_errors = [], [], []
    for samples in cache.iterate_chunks():
        batch = collate_samples([add_training_prompt(sample, rng, 0) for sample in samples], backbone.device)
        features = static.encode(*backbone.get_encoder_inputs(batch, static))
        empty_prompt = torch.from_numpy(encode_empty_prompt(batch["mask"].shape[-1])).to(backbone.device)[None]
        unprompted, prompted = (
            static.decode_saliency(features, prompt).logits[0].sigmoid() for prompt in (empty_prompt, batch["prompt"])
        )
        # A prompt may select one of several objects, whereas the unprompted target is all of them.
        prompted_target = losses.downsample_target(get_target(batch), prompted)
        masks = collate_samples([{"mask": sample["mask"]} for sample in samples], backbone.device)
        target = losses.downsample_target(get_target(masks), unprompted)
        unprompted_ious += losses.compute_soft_iou(unprompted.round(), target).tolist()
        prompted_ious += losses.compute_soft_iou(prompted.round(), prompted_target).tolist()
        absolute_errors += (unprompted - target).abs().mean((1, 2, 3)).tolist()
    scores = {"J": unprompted_ious, "prompted J": prompted_ious, "MAE": absolute_errors}
    depth = static.decode_depth(features).logits[0].sigmoid()
    preview = make_preview_grid(batch[IMAGE_KEY], target, unprompted, prompted, depth)
    return ValidationResult({name: float(np.mean(values)) for name, values in scores.items()}, preview)
