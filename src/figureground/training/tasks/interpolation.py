"""The interpolation network, trained on frames between keyframes."""

import numpy as np
import torch
from torch import Tensor

from figureground.models.checkpoint import CheckpointMetadata
from figureground.models.configs.interpolation import INPUT_SIZE, InterpolationConfig
from figureground.networks.interpolation import InterpolationNetwork
from figureground.training import losses
from figureground.training.augmentation import Rng
from figureground.training.checkpointer import Checkpointer
from figureground.training.interpolation.dataset import InterpolationDataset
from figureground.training.interpolation.recipe import InterpolationRecipe
from figureground.training.recipe import override_config
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.splits import split_videos
from figureground.training.task import Batch, Sample, Task, ValidationResult, collate_samples, make_preview_grid

_SWAPPED_MAP_ORDER = [1, 0, 2, 4, 3]


class InterpolationTask(Task):
    """Minimizes the structure loss against the true mask."""

    recipe_type = InterpolationRecipe

    def __init__(self, recipe: InterpolationRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        config = override_config(InterpolationConfig, {}, recipe.network_overrides)
        self.recipe, self.network = recipe, InterpolationNetwork(config)
        trained = [name for name, _ in self.network.named_children()]
        metadata = CheckpointMetadata("interpolation", config.to_stored(), trained)
        self.checkpointer = Checkpointer(self.network, metadata, recipe, [recipe.video_directory])
        splits = split_videos(recipe.video_directory, "train", recipe.validation_videos)
        self._samples, self._validation_samples = (
            InterpolationDataset(recipe, videos, seed, device.type).cache_samples(count)
            for seed, (videos, count) in enumerate(
                zip(splits, (recipe.sample_count, recipe.validation_sample_count), strict=True)
            )
        )

    def sample_batch(self, rng: Rng) -> Batch:
        samples = (self._samples.get_random_sample(rng) for _ in range(self.recipe.batch_size))
        return collate_samples([_sample_tile(sample, self.recipe.tile_size, rng) for sample in samples])

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"mask": losses.compute_structure_loss(*self._predict_logit(batch))}

    def validate(self) -> ValidationResult:
        scores: dict[str, list[float]] = {"J": [], "J of the flow": [], "J of the guide": []}
        for samples in self._validation_samples.iterate_chunks():
            logit, target = self._predict_logit(batch := collate_samples(samples, self.device))
            maps = batch["maps"] / 255
            probabilities = logit.sigmoid(), maps[:, :2].mean(1, keepdim=True), maps[:, 2:3]
            for values, probability in zip(scores.values(), probabilities, strict=True):
                values += losses.compute_soft_iou(probability.round(), target.round()).tolist()
        mean_scores = {name: float(np.mean(values)) for name, values in scores.items()}
        return ValidationResult(mean_scores, make_preview_grid(batch[IMAGE_KEY], target, *probabilities))

    def _predict_logit(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the logit and its target, each (B, 1, S, S)."""
        logit = self.network.compute_logit(batch[IMAGE_KEY], batch["maps"], batch["distances"])
        return logit.float(), batch["mask"][:, None] / 255


def _sample_tile(sample: Sample, size: int, rng: Rng) -> Sample:
    """Crop and mirror `sample`, and at random permute its color channels and swap its keyframes."""
    top, left = rng.integers(INPUT_SIZE - size + 1, size=2)
    row_step, column_step = rng.choice([-1, 1], 2)

    def crop_planes(planes: np.ndarray) -> np.ndarray:
        return planes[..., top : top + size, left : left + size][..., ::row_step, ::column_step]

    is_swapped = rng.random() < 0.5
    return {
        IMAGE_KEY: np.moveaxis(crop_planes(np.moveaxis(sample[IMAGE_KEY], 2, 0))[rng.permutation(3)], 0, 2),
        "maps": crop_planes(sample["maps"])[_SWAPPED_MAP_ORDER if is_swapped else slice(None)],
        "distances": sample["distances"][:: -1 if is_swapped else 1],
        "mask": crop_planes(sample["mask"]),
    }
