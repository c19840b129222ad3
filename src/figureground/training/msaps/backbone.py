"""Supplies the frozen DINOv2 backbone's tokens: with each sample on a CPU, and with each batch on a GPU."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from figureground.datasets.images import ImageSample
from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.msaps import DINOV2, MsapsConfig
from figureground.networks import dinov2
from figureground.networks.encoders import TokenEncoder
from figureground.networks.layers import normalize_images
from figureground.networks.msaps.static import StaticNetwork
from figureground.runtime.device import create_backend
from figureground.runtime.session_cache import SessionCache
from figureground.training.augmentation import Rng
from figureground.training.labeled_images import LabeledImage
from figureground.training.msaps.image_samples import create_resized_sample
from figureground.training.msaps.recipe import MsapsRecipe
from figureground.training.msaps.stages import MsapsStages
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Batch, Sample, collate_samples

UNBOUNDED_SAMPLE_COUNT = 2**31
INT8_NOISE_STD = 0.1
"""The quantization error of the compiled backbone's tokens. Training on a GPU adds noise of this size."""


class FrozenBackbone:
    """The backbone of a task. It is not a module, so a training state does not store it.

    Args:
        recipe: Supplies the seed and the augmentation of the samples.
        stages: The network in training.
        teacher: A checkpoint whose backbone computes the samples' tokens, instead of that network's.
    """

    def __init__(self, recipe: MsapsRecipe, stages: MsapsStages, teacher: Checkpoint | None = None) -> None:
        self.device = stages.device
        self._recipe, self._stages, self._teacher = recipe, stages, teacher

    def calibrate_smoothing_scales(self, samples: Sequence[ImageSample], size: int) -> None:
        """Measure a new token encoder's smoothing scales on `samples`. Call this before any sample is created."""
        encoder = self._stages.network.static.encoder
        if isinstance(encoder, TokenEncoder) and not self._stages.initial_checkpoint:
            batch = collate_samples([create_resized_sample(LabeledImage.from_sample(item), size) for item in samples])
            scales = dinov2.Dinov2Backbone().measure_smoothing_scales(normalize_images(batch[IMAGE_KEY]))
            encoder.smoothing_scales.copy_(scales.half())

    def cache_samples(
        self, name: str, count: int, create_sample: Callable[[int, Rng], Sample], *key_parts: object
    ) -> SampleCache:
        """Return a populated cache. On a CPU, each sample includes its "tokens" if the encoder takes any.

        Args:
            name: The cache's name, which also seeds the samples.
            count: The number of samples to store, or 0 for unbounded, uncached samples.
            create_sample: Creates the sample at an index.
            key_parts: Every input of `create_sample`.
        """
        config = MsapsConfig.from_stored(self._teacher.metadata.config) if self._teacher else self._stages.config
        weights: object = None
        if config.encoder == DINOV2 and self.device.type == "cpu" and not self._recipe.train_adapter:
            checkpoint = self._teacher or self._stages.initial_checkpoint
            weights = (dinov2.WEIGHTS, checkpoint.digest) if config.adapter_rank and checkpoint else dinov2.WEIGHTS

        def create_sample_with_tokens(index: int) -> Sample:
            sample = create_sample(index, np.random.default_rng([self._recipe.seed, index, *name.encode()]))
            if weights:
                tokens = self._sessions.run_graph("tokens", np.ascontiguousarray(sample[IMAGE_KEY]))["tokens"]
                sample["tokens"] = tokens.transpose(1, 2, 0).astype(np.float16)
            return sample

        key = (self._recipe.seed, self._recipe.augmentation, weights, key_parts) if count else None
        return SampleCache(name, count or UNBOUNDED_SAMPLE_COUNT, create_sample_with_tokens, key).populate_cache()

    def get_encoder_inputs(self, batch: Batch, static: StaticNetwork) -> tuple[Tensor, Tensor | None]:
        """Return the batch's normalized images, and its (B, C, h, w) tokens if the encoder of `static` takes any."""
        image = normalize_images(batch[IMAGE_KEY])
        if not isinstance(static.encoder, TokenEncoder):
            return image, None
        if "tokens" in batch:
            return image, batch["tokens"].float().permute(0, 3, 1, 2)
        tokens = self._torch_backbone.run_with_adapter(image, static.encoder.adapter).float()
        return image, tokens + INT8_NOISE_STD * torch.is_grad_enabled() * torch.randn_like(tokens)

    @cached_property
    def _torch_backbone(self) -> dinov2.Dinov2Backbone:
        """The backbone in PyTorch: for training the adapter, and for a GPU, where a cache would be slower."""
        return dinov2.Dinov2Backbone().to(self.device)

    @cached_property
    def _sessions(self) -> SessionCache:
        """The backbone as inference runs it, so that the decoders train on the tokens that they get in inference."""
        if self._teacher:
            return SessionCache(self._teacher, create_backend(self.device.type))
        self._temporary_directory = tempfile.TemporaryDirectory()
        path = Path(self._temporary_directory.name, "start.safetensors")
        self._stages.checkpointer.save_checkpoint(path, {})
        return SessionCache(Checkpoint(path), create_backend(self.device.type))
