"""The interface between a training task and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from figureground.networks.layers import resize_maps
from figureground.training.checkpointer import Checkpointer
from figureground.training.recipe import Recipe

Sample = dict[str, np.ndarray]
Batch = dict[str, Tensor]


class ValidationResult(NamedTuple):
    """Validation scores and an (H, W, 3) uint8 preview. The highest first score selects the best checkpoint."""

    scores: dict[str, float]
    preview: np.ndarray


class Task(nn.Module, ABC):
    """A network with its data and losses, constructed as `Task(recipe, device)`.

    The parameters that require gradients are trained. A training state stores every submodule, by attribute name.

    Attributes:
        checkpointer: Writes a checkpoint that `figureground.load` opens. The subclass sets it.
    """

    recipe_type: ClassVar[type[Recipe]]
    checkpointer: Checkpointer

    def __init__(self, recipe: Any, device: torch.device) -> None:
        super().__init__()
        self.device = device

    @abstractmethod
    def sample_batch(self, rng: np.random.Generator) -> Batch:
        """Return one step's batch. `rng` is the only source of randomness, so a resumed run gets the same batches."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the scalar losses by name. Their sum is minimized."""

    @abstractmethod
    def validate(self) -> ValidationResult:
        """Score the validation set. Called in evaluation mode, without gradients."""


def disable_depthwise_autocast(network: nn.Module) -> None:
    """Run depthwise convolutions in float32 on a CPU, where their backward pass is ten times slower in bfloat16."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            forward = torch.autocast("cpu", enabled=False)(layer.forward)
            layer.forward = lambda input, forward=forward: forward(input.float()).to(input.dtype)  # type: ignore[method-assign, misc]


def collate_samples(samples: Sequence[Sample], device: torch.device | str = "cpu") -> Batch:
    """Stack `samples` into a batch, keeping the keys that all of them have."""
    keys = [key for key in samples[0] if all(key in sample for sample in samples)]
    return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])).to(device) for key in keys}


def make_preview_grid(images: Tensor, *maps: Tensor) -> np.ndarray:
    """Tile the first 8 of (B, H, W, 3) uint8 `images` in a row, above one row per (B, 1, h, w) map in [0, 1]."""
    gray_rows = [
        resize_maps(values.float(), images.shape[1:3]).expand(-1, 3, -1, -1).permute(0, 2, 3, 1) * 255
        for values in maps
    ]
    return torch.cat([torch.cat(list(row[:8].byte()), 1) for row in (images, *gray_rows)]).cpu().numpy()
