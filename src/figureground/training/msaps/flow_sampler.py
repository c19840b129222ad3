"""Caches and batches of frames with optical flow, for stages 2 and 3."""

from collections.abc import Sequence

import numpy as np
import torch

from figureground.datasets.videos import VideoSequence
from figureground.models.configs.msaps import MsapsConfig
from figureground.training.augmentation import Rng, jitter_color
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.recipe import FlowRecipe
from figureground.training.msaps.video_samples import FlowSampleFactory, add_static_regions, fingerprint_videos
from figureground.training.sample_cache import SampleCache, fingerprint_files
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.splits import split_reserved_images, split_videos
from figureground.training.synthesis.scenes import SceneSources
from figureground.training.synthesis.videos import INFORMATIVE_MOTIONS, UNINFORMATIVE_MOTIONS
from figureground.training.task import Batch, Sample, collate_samples


class FlowSampler:
    """Splits the recipe's data sets, caches real and synthetic samples, and mixes them into batches."""

    def __init__(self, recipe: FlowRecipe, config: MsapsConfig, backbone: FrozenBackbone) -> None:
        self._recipe, self._config, self._backbone = recipe, config, backbone
        self._config_key = config.size, config.flow_size, config.flow, config.flow_input
        self.sample_factory = FlowSampleFactory(config, backbone.device.type, recipe.flow_directory)
        self.train_videos, self.validation_videos = split_videos(
            recipe.video_directory, recipe.video_split, recipe.validation_videos
        )
        self.image_split = split_reserved_images(
            recipe.image_directory, recipe.validation_image_count, recipe.reserved_image_count, recipe.split_method
        )

    def cache_real_samples(
        self, name: str, count: int, videos: Sequence[VideoSequence], sources: SceneSources | None
    ) -> SampleCache:
        """Cache `count` frames, cycling through `videos`. They are augmented unless `sources` is None."""
        augmentation, flow_directory = self._recipe.augmentation if sources else None, self._recipe.flow_directory

        def create_sample(index: int, rng: Rng) -> Sample:
            sample = self.sample_factory.create_real_sample(videos[index % len(videos)], rng, augmentation)
            if sources and augmentation == "varied" and self._config.flow_input == "residual":
                return add_static_regions(sample, sources, rng)
            return sample

        flow_key = flow_directory and fingerprint_files(sorted(flow_directory.rglob("*.flo")))
        source_key = sources and sources.fingerprint_files()
        return self._backbone.cache_samples(
            name, count, create_sample, fingerprint_videos(videos), flow_key, source_key, self._config_key
        )

    def cache_synthetic_samples(self, name: str, count: int, sources: SceneSources) -> SampleCache:
        """Cache `count` frames synthesized from `sources`."""
        uninformative_fraction = self._recipe.uninformative_fraction

        def create_sample(index: int, rng: Rng) -> Sample:
            motions = UNINFORMATIVE_MOTIONS if rng.random() < uninformative_fraction else INFORMATIVE_MOTIONS
            return self.sample_factory.create_synthetic_sample(sources, rng, motions[rng.integers(len(motions))])

        return self._backbone.cache_samples(
            name, count, create_sample, sources.fingerprint_files(), uninformative_fraction, self._config_key
        )

    def cache_validation_frames(self) -> SampleCache:
        """Cache frames of the validation videos, without augmentation."""
        count = self._recipe.validation_sample_count
        return self.cache_real_samples("held-out-frames", count, self.validation_videos, None)

    def cache_motion_samples(self) -> list[SampleCache]:
        """Return stage 2's validation cache, its real training cache and, if there are images, its synthetic one."""
        recipe = self._recipe
        sources = recipe.create_scene_sources(self.image_split, "train")
        caches = [
            self.cache_validation_frames(),
            self.cache_real_samples("frames", recipe.real_sample_count, self.train_videos, sources),
        ]
        if sources.subjects:
            caches.append(self.cache_synthetic_samples("synthetic", recipe.synthetic_sample_count, sources))
        return caches

    def sample_batch(self, caches: Sequence[SampleCache], rng: Rng) -> Batch:
        """Sample from the real cache and the synthetic one, if it follows. Residual flow is rotated at random."""
        samples = [
            caches[-1 if rng.random() < self._recipe.synthetic_fraction else 0].get_random_sample(rng)
            for _ in range(self._recipe.batch_size)
        ]
        if self._config.flow_input == "residual":
            samples = [sample | {"flow": _rotate_flow(sample["flow"], rng)} for sample in samples]
            if not {"static", "tokens"} & samples[0].keys():  # No frozen network has read these images yet.
                samples = [_flip_and_jitter(sample, rng) for sample in samples]
        return collate_samples(samples)


def _flip_and_jitter(sample: Sample, rng: Rng) -> Sample:
    """Jitter the colors, and flip half of the samples. The flow's directions are random already."""
    step = rng.choice([-1, 1])
    image = jitter_color(sample[IMAGE_KEY], rng, 0.25)
    return {IMAGE_KEY: image[:, ::step], "mask": sample["mask"][:, ::step], "flow": sample["flow"][..., ::step]}


def _rotate_flow(flow: np.ndarray, rng: Rng) -> np.ndarray:
    """Rotate the vectors of a (6, h, w) flow input and swap its two flows at random: direction is not a subject cue."""
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]], np.float32)
    flow_pair = torch.from_numpy(flow).float().numpy().reshape(2, 3, -1)[:: rng.choice([-1, 1])]
    return (rotation @ flow_pair).reshape(flow.shape)
