"""Caches and batches of saliency and depth samples, for stage 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from figureground.datasets.images import ImageSample
from figureground.errors import FiguregroundError
from figureground.models.configs.msaps import DINOV2, MsapsConfig
from figureground.training.augmentation import Rng, jitter_color
from figureground.training.labeled_images import LabeledImage, fingerprint_image_samples
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.image_samples import (
    SampleFactory,
    create_depth_sample,
    create_paper_sample,
    create_portrait_sample,
    create_resized_sample,
    create_trimap_sample,
    create_varied_sample,
)
from figureground.training.msaps.prompts import add_training_prompt
from figureground.training.msaps.recipe import StaticRecipe
from figureground.training.msaps.video_samples import cache_crop_samples
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.splits import split_images, split_rgbd_pairs, split_videos
from figureground.training.synthesis.scenes import SceneSources
from figureground.training.task import Batch, Sample, collate_samples

CALIBRATION_IMAGE_COUNT = 12


class TrainingCaches(NamedTuple):
    """The training samples of one size: five sources of saliency samples, and the depth samples."""

    images: SampleCache
    video_crops: SampleCache | None
    labeled_rgbd: SampleCache | None
    portraits: SampleCache | None
    pets: SampleCache | None
    depth: SampleCache


class StaticSampler:
    """Splits the recipe's data sets, calibrates the backbone, and caches stage 1's samples.

    Attributes:
        validation_cache: The validation images.
        rgbd_validation_cache: The validation RGB-D images that have masks. It may be empty.
    """

    def __init__(self, recipe: StaticRecipe, config: MsapsConfig, backbone: FrozenBackbone) -> None:
        self._recipe, self._config, self._backbone = recipe, config, backbone
        size = config.video_input_size
        image_split = split_images(
            recipe.image_directory, recipe.validation_image_count, recipe.reserved_image_count, recipe.split_method
        )
        sources = recipe.create_scene_sources(image_split, "train")
        pairs, validation_pairs = split_rgbd_pairs(
            recipe.rgbd_directory, recipe.rgbd_test_directory, recipe.depth_near, recipe.split_method
        )
        backbone.calibrate_smoothing_scales(image_split.train[:CALIBRATION_IMAGE_COUNT], size)
        self.validation_cache = self._cache_validation_samples("held-out", image_split.validation, size)
        self.rgbd_validation_cache = self._cache_validation_samples(
            "held-out-pairs", [pair for pair in validation_pairs if pair.mask], size
        )
        # Uncached samples use both of the network's input sizes. For cached samples, that would double the disk usage.
        sizes = {size, size if recipe.image_sample_count else config.size}
        self._caches_per_size = [self._cache_training_samples(sources, pairs, size) for size in sorted(sizes)]

    def sample_batch(self, rng: Rng) -> Batch:
        """Return a batch whose images are the saliency samples followed by the depth samples."""
        recipe, caches = self._recipe, self._caches_per_size[rng.integers(len(self._caches_per_size))]
        samples = [
            add_training_prompt(
                self._choose_cache(caches, rng).get_random_sample(rng), rng, recipe.empty_prompt_fraction
            )
            for _ in range(recipe.batch_size)
        ]
        depth_samples = [caches.depth.get_random_sample(rng) for _ in range(recipe.depth_batch_size)]
        if recipe.image_sample_count:
            # Cached samples get new colors. With DINOv2 only the edge encoder sees them, so any channel order is valid.
            for sample in samples:
                channel_order = rng.permutation(3) if self._config.encoder == DINOV2 else np.arange(3)
                sample[IMAGE_KEY] = jitter_color(sample[IMAGE_KEY][..., channel_order].copy(), rng, 0.2)
        return (
            collate_samples(samples + depth_samples)
            | _collate_keys(samples, "mask", "prompt")
            | _collate_keys(depth_samples, DEPTH_KEY)
        )

    def _choose_cache(self, caches: TrainingCaches, rng: Rng) -> SampleCache:
        for cache, fraction in (
            (caches.video_crops, self._recipe.video_crop_fraction),
            (caches.labeled_rgbd, self._recipe.labeled_rgbd_fraction),
            (caches.portraits, self._recipe.portrait_fraction),
            (caches.pets, self._recipe.pet_fraction),
        ):
            if cache and rng.random() < fraction:
                return cache
        return caches.images

    def _cache_validation_samples(self, name: str, images: list[ImageSample], size: int) -> SampleCache:
        if not images:
            return SampleCache(name, 0, lambda _: {})

        def create_sample(index: int, rng: Rng) -> Sample:
            return create_resized_sample(LabeledImage.from_sample(images[index]), size)

        return self._backbone.cache_samples(name, len(images), create_sample, fingerprint_image_samples(images), size)

    def _cache_training_samples(self, sources: SceneSources, pairs: list[ImageSample], size: int) -> TrainingCaches:
        recipe, backbone = self._recipe, self._backbone
        videos, _ = split_videos(recipe.video_directory, recipe.video_split, recipe.validation_videos)
        labeled_pairs = [pair for pair in pairs if pair.mask and recipe.labeled_rgbd_fraction]
        if recipe.labeled_rgbd_fraction and not labeled_pairs:
            raise FiguregroundError(
                f"labelled_share={recipe.labeled_rgbd_fraction} requires masks in {recipe.rgbd_directory / 'GT'}"
            )

        pets = []
        if recipe.pet_directory:
            pet_split = split_images(
                recipe.pet_directory, recipe.validation_image_count, 0, recipe.split_method, "trimap"
            )
            pets = pet_split.train

        def cache_augmented_samples(
            name: str, fraction: float, images: Sequence[ImageSample], augment: SampleFactory
        ) -> SampleCache:
            read_sample = LabeledImage.from_trimap if images is pets else LabeledImage.from_sample

            def create_sample(index: int, rng: Rng) -> Sample:
                image = read_sample(images[index % len(images)])
                if recipe.augmentation == "paper":
                    return create_paper_sample(image, size, rng)
                return augment(image, sources, size, rng)

            key_parts = fingerprint_image_samples(images), sources.fingerprint_files(), size
            return backbone.cache_samples(name, round(recipe.image_sample_count * fraction), create_sample, *key_parts)

        optional_datasets = (
            ("labelled", 2 * recipe.labeled_rgbd_fraction, labeled_pairs, create_varied_sample),
            ("portraits", 2 * recipe.portrait_fraction, sources.portraits, create_portrait_sample),
            ("pets", 2 * recipe.pet_fraction, pets, create_trimap_sample),
        )
        labeled_cache, portrait_cache, pet_cache = (
            cache_augmented_samples(name, fraction, images, augment) if images else None
            for name, fraction, images, augment in optional_datasets
        )
        return TrainingCaches(
            cache_augmented_samples("views", 1, sources.subjects, create_varied_sample),
            cache_crop_samples(backbone, recipe.video_crop_count, videos, size) if videos else None,
            labeled_cache,
            portrait_cache,
            pet_cache,
            backbone.cache_samples(
                "depths",
                len(pairs) if recipe.image_sample_count else 0,
                lambda index, rng: create_depth_sample(pairs[index % len(pairs)], size, rng),
                fingerprint_image_samples(pairs),
                recipe.depth_near,
                size,
            ),
        )


def _collate_keys(samples: list[Sample], *keys: str) -> Batch:
    return collate_samples([{key: sample[key] for key in keys} for sample in samples])
