"""Trains DRLF. The paper's three steps differ only in their recipes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import Checkpoint, CheckpointMetadata
from figureground.models.configs.drlf import PRESETS, DrlfConfig
from figureground.models.specs import open_checkpoint
from figureground.networks.drlf.network import Drlf, compute_second_pass_inputs
from figureground.networks.layers import resize_maps
from figureground.networks.weights import load_weights
from figureground.training import losses
from figureground.training.augmentation import Rng
from figureground.training.checkpointer import Checkpointer
from figureground.training.drlf.dataset import DrlfDataset
from figureground.training.drlf.recipe import DrlfRecipe
from figureground.training.drlf.sample_keys import MASK_KEY, PRIOR_KEY
from figureground.training.drlf.scenes import SceneGenerator, convert_to_scene, create_view
from figureground.training.recipe import override_config
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.task import (
    Batch,
    Sample,
    Task,
    ValidationResult,
    collate_samples,
    disable_depthwise_autocast,
    make_preview_grid,
)

RESERVED_FRACTION = 0.3
"""The fraction of images that is sampled from the reserved split, on which stage 1 makes more errors."""


class DrlfTask(Task):
    """Minimizes the losses of Eq. 4 on RGB-D samples and on images with synthesized depth."""

    recipe_type = DrlfRecipe

    def __init__(self, recipe: DrlfRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        if not any((recipe.output_weight, recipe.chain_weight, *recipe.stream_weights)):
            raise FiguregroundError("one of result_weight, chain_weight and stream_weights must be non-zero, got all 0")
        config = override_config(DrlfConfig, PRESETS[recipe.preset].to_stored(), recipe.network_overrides)
        self.recipe, self.config = recipe, config.replace_depth_with_color() if recipe.color_only else config
        self.network = Drlf(self.config, recipe.pretrained and not recipe.initial_checkpoint)
        disable_depthwise_autocast(self.network)
        metadata = CheckpointMetadata("drlf", {})
        if recipe.initial_checkpoint:
            checkpoint = open_checkpoint(recipe.initial_checkpoint)
            self._load_initial_weights(checkpoint)
            metadata = checkpoint.metadata
        metadata = replace(metadata, config=self.config.to_stored(), trained=["streams", "fusion"])
        dataset_directories = recipe.image_directory, recipe.rgbd_directory
        self.checkpointer = Checkpointer(self.network, metadata, recipe, dataset_directories)
        self.dataset = DrlfDataset(recipe, self.config.size, device.type)
        self.scene_generator = SceneGenerator(self._sample_view, self.config.prior)
        rng = np.random.default_rng(0)
        views = [create_view(sample, config.size, rng, augment=False) for sample in self.dataset.validation_samples]
        self.validation_scenes = [
            convert_to_scene(view) if DEPTH_KEY in view else self._create_scene(view, rng) for view in views
        ]

    def sample_batch(self, rng: Rng) -> Batch:
        return collate_samples([self._create_scene(self._sample_view(rng), rng) for _ in range(self.recipe.batch_size)])

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        recipe, (image, depth, prior, target) = self.recipe, _unpack_batch(batch)
        if second_pass_count := round(recipe.second_pass_fraction * len(image)) * (self.config.passes - 1):
            # Both passes are in one batch, so that batch normalization's statistics cover both.
            rows = slice(second_pass_count)
            with torch.no_grad():
                first_correction = self.network.eval().run_pass(image[rows], depth[rows], prior[rows]).correction
            self.network.train()
            depth[rows], prior[rows] = compute_second_pass_inputs(first_correction, prior[rows])
        correction, stream_logits, route_logits = self.network.run_pass(image, depth, prior)
        targets_by_shape = {logit.shape: losses.downsample_target(target, logit) for logit in stream_logits[0]}
        side_outputs = {
            f"A{level + 1} of stream {stream_index + 1}": (weight, logit)
            for stream_index, logits in enumerate(stream_logits)
            for level, (weight, logit) in enumerate(zip(recipe.stream_weights, logits, strict=True))
        } | {
            f"F{block_index + 1} of route {route_index + 1}": (recipe.chain_weight, logit)
            for route_index, logits in enumerate(route_logits)
            for block_index, logit in enumerate(logits)
        }
        loss_terms = {
            name: weight * losses.compute_bce_loss(logit, targets_by_shape[logit.shape])
            for name, (weight, logit) in side_outputs.items()
            if weight
        }
        if recipe.output_weight:
            compute_loss = losses.compute_structure_loss if recipe.loss == "structure" else losses.compute_bce_loss
            loss_terms["result"] = recipe.output_weight * compute_loss(correction.correct_logit(prior), target)
        return loss_terms

    def validate(self) -> ValidationResult:
        scores: dict[str, list[float]] = {"J": [], "MAE": [], "J of the prior": []}
        for start in range(0, len(self.validation_scenes), self.recipe.batch_size):
            batch = collate_samples(self.validation_scenes[start : start + self.recipe.batch_size], self.device)
            image, depth, prior, target = _unpack_batch(batch)
            probability = resize_maps(self.network(image, depth, prior).correct_logit(prior), target.shape).sigmoid()
            scores["J"] += losses.compute_soft_iou(probability.round(), target).tolist()
            scores["MAE"] += (probability - target).abs().mean((1, 2, 3)).tolist()
            if self.config.prior:
                scores["J of the prior"] += losses.compute_soft_iou(prior.sigmoid().round(), target).tolist()
        mean_scores = {name: float(np.mean(values)) for name, values in scores.items() if values}
        return ValidationResult(mean_scores, make_preview_grid(image, depth, prior.sigmoid(), probability, target))

    def _load_initial_weights(self, checkpoint: Checkpoint) -> None:
        """Load the streams of `checkpoint`, and its fusion if that has the same scheme."""
        if checkpoint.metadata.method != "drlf":
            raise FiguregroundError(f"start must be a DRLF checkpoint, got the MS-APS checkpoint {checkpoint.path}")
        load_weights(self.network.streams, checkpoint, "streams.")
        if checkpoint.metadata.config["fusion"] == self.config.fusion:
            load_weights(self.network.fusion, checkpoint, "fusion.")

    def _sample_view(self, rng: Rng) -> Sample:
        recipe, rgbd_subset, image_subsets = self.recipe, self.dataset.rgbd_subset, self.dataset.image_subsets
        if rgbd_subset and (not image_subsets or rng.random() < recipe.rgbd_fraction):
            return create_view(
                rgbd_subset.get_random_sample(rng), self.config.size, rng, recipe.augmentation == "varied"
            )
        subset_sizes = [len(subset.indices) for subset in image_subsets]
        reserved_fraction = RESERVED_FRACTION if recipe.prior_model else subset_sizes[0] / sum(subset_sizes)
        subset = image_subsets[0 if rng.random() < reserved_fraction else -1]
        return create_view(subset.get_random_sample(rng), self.config.size, rng)

    def _create_scene(self, view: Sample, rng: Rng) -> Sample:
        recipe = self.recipe
        if DEPTH_KEY in view:
            if recipe.augmentation == "paper":
                return convert_to_scene(view)
            variate = rng.random() if recipe.unrelated_fraction or recipe.synthesized_fraction else 1
            if variate < recipe.unrelated_fraction:
                return self.scene_generator.create_unrelated_scene(view, rng)
            if variate >= recipe.unrelated_fraction + recipe.synthesized_fraction:
                return self.scene_generator.create_sensor_scene(view, rng, recipe.perturbation_rate)
        if rng.random() < recipe.camouflage_fraction:
            return self.scene_generator.create_camouflage_scene(view, rng)
        return self.scene_generator.create_synthetic_scene(view, rng)


def _unpack_batch(batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the images, and (B, 1, S, S) copies of the depth, the prior's logit and the target in [0, 1]."""
    depth, prior, mask = (batch[key][:, None].clone() for key in (DEPTH_KEY, PRIOR_KEY, MASK_KEY))
    return batch[IMAGE_KEY], depth, prior, mask / 255
