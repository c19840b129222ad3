"""Stage 2's inputs, forward pass, loss and validation."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.models.configs.msaps import STAGE_1_SOURCES
from figureground.networks.layers import resize_maps
from figureground.networks.msaps.network import Msaps
from figureground.training import losses
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.recipe import MotionRecipe
from figureground.training.msaps.samples import TARGET_KEY, get_target
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Batch, ValidationResult, collate_samples, make_preview_grid


def compute_motion_inputs(network: Msaps, backbone: FrozenBackbone, batch: Batch) -> Batch:
    """Run stage 1 on a batch of frames with flow.

    Returns:
        Its features as "SOURCE.LEVEL" and, at the flow's size, its "static" logit, the target, "flow" and the image.
    """
    output = network.run_static_stage(*backbone.get_encoder_inputs(batch, network.static))
    flow = batch["flow"].float()
    static_logit = resize_maps(output.static, flow.shape)
    features = {
        f"{source}.{level}": feature_map
        for source, feature_maps in output.features.items()
        for level, feature_map in enumerate(feature_maps)
    }
    image = losses.downsample_target(batch[IMAGE_KEY].permute(0, 3, 1, 2).float(), static_logit)
    return features | {
        "static": static_logit,
        TARGET_KEY: losses.downsample_target(get_target(batch), static_logit),
        "flow": flow,
        IMAGE_KEY: image.byte().permute(0, 2, 3, 1),
    }


def compute_motion_logit(network: Msaps, inputs: Batch) -> Tensor:
    """Run stage 2 on the result of `compute_motion_inputs`."""
    levels = range(len(network.config.fusion_widths))
    features = {source: [inputs[f"{source}.{level}"].float() for level in levels] for source in STAGE_1_SOURCES}
    return network.motion(features, inputs["static"].float(), inputs["flow"].float())


def compute_motion_loss(network: Msaps, inputs: Batch, recipe: MotionRecipe) -> Tensor:
    """Return stage 2's loss. Channel dropout on the features limits overfitting to a few dozen subjects."""
    inputs = {
        key: F.dropout2d(tensor.float(), recipe.dropout) if "." in key else tensor for key, tensor in inputs.items()
    }
    compute_loss = losses.compute_structure_loss if recipe.loss == "structure" else losses.compute_bce_loss
    return compute_loss(compute_motion_logit(network, inputs), inputs[TARGET_KEY].float())


def validate_motion_stage(
    network: Msaps, cache: SampleCache, get_inputs: Callable[[Batch], Batch], device: torch.device
) -> ValidationResult:
    """Score both predictors on `cache`. `get_inputs` converts its batches to stage 2's inputs."""
    ious = []
    for samples in cache.iterate_chunks():
        inputs = get_inputs(collate_samples(samples, device))
        target = inputs[TARGET_KEY].float().round()
        probabilities = compute_motion_logit(network, inputs).sigmoid(), inputs["static"].float().sigmoid()
        ious.append(torch.stack([losses.compute_soft_iou(values.round(), target) for values in probabilities], 1))
    motion_iou, static_iou = torch.cat(ious).mean(0).tolist()
    preview = make_preview_grid(inputs[IMAGE_KEY], inputs[TARGET_KEY], *probabilities)
    return ValidationResult({"motion J": motion_iou, "static J": static_iou}, preview)
