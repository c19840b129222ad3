"""DRLF's training and validation samples, cached as squares of up to 4/3 of the network's input size."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from figureground.datasets.images import ImageSample
from figureground.datasets.masks import read_mask
from figureground.errors import FiguregroundError
from figureground.media.depth import attach_depth
from figureground.media.images.reader import read_image
from figureground.models.specs import open_checkpoint
from figureground.ops.depth import normalize_depth
from figureground.ops.logit import compute_sigmoid
from figureground.ops.resize import resize_image
from figureground.training.augmentation import Rng
from figureground.training.drlf.priors import PriorPredictor
from figureground.training.drlf.pseudo_labels import cache_pseudo_labels, refine_pseudo_label
from figureground.training.drlf.recipe import DrlfRecipe
from figureground.training.drlf.sample_keys import MASK_KEY, PRIOR_KEY
from figureground.training.labeled_images import fingerprint_image_samples
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.splits import split_images, split_rgbd_pairs
from figureground.training.task import Sample

log = logging.getLogger(__name__)


class SampleSubset(NamedTuple):
    """The samples of `cache` at `indices`."""

    cache: SampleCache
    indices: Sequence[int]

    def get_random_sample(self, rng: Rng) -> Sample:
        """Return the sample at a uniformly random entry of `indices`."""
        return self.cache[self.indices[int(rng.integers(len(self.indices)))]]


class DrlfDataset:
    """Splits and caches the recipe's data sets.

    Attributes:
        rgbd_subset: The training samples with sensor depth; None without an RGB-D data set.
        image_subsets: The training samples without depth: stage 1's reserved split, then its training split. An empty
            subset is omitted.
        validation_samples: The validation samples of both data sets.
    """

    def __init__(self, recipe: DrlfRecipe, input_size: int, device: str) -> None:
        if not recipe.rgbd_directory and not recipe.image_directory:
            raise FiguregroundError(
                "pairs=DIRECTORY (images, depth maps and masks) or stills=DIRECTORY (images and masks) is required"
            )
        checkpoint = open_checkpoint(recipe.prior_model) if recipe.prior_model else None
        if checkpoint and checkpoint.metadata.method != "msaps":
            raise FiguregroundError(f"stage_one must be an MS-APS model, got the DRLF checkpoint {checkpoint.path}")
        self._recipe, self._device = recipe, device
        self._sample_size = input_size if recipe.augmentation == "paper" else input_size * 4 // 3
        self._prior_predictor = PriorPredictor(checkpoint, device) if checkpoint else None
        self._prior_digest = checkpoint and checkpoint.digest
        self.validation_samples: list[Sample] = []
        self.rgbd_subset = self._load_rgbd_dataset(recipe.rgbd_directory) if recipe.rgbd_directory else None
        self.image_subsets = self._load_image_dataset(recipe.image_directory) if recipe.image_directory else []

    def _load_rgbd_dataset(self, directory: Path) -> SampleSubset:
        """Extend `validation_samples`, and return the training subset."""
        recipe = self._recipe
        train, validation = split_rgbd_pairs(
            directory, recipe.rgbd_test_directory, recipe.depth_near, recipe.split_method
        )
        samples = [sample for sample in validation + train if sample.mask or self._prior_predictor]
        pseudo_labels = None
        if recipe.prior_model and not all(sample.mask for sample in samples):
            pseudo_labels = cache_pseudo_labels(samples, recipe.prior_model, self._device)
        cache = self._cache_samples("pairs", samples, pseudo_labels, with_depth=True)
        indices = [index for index in range(len(cache)) if {MASK_KEY, DEPTH_KEY} <= set(cache[index])]
        if len(indices) < 2:
            raise FiguregroundError(
                f"{directory} must have at least 2 images with both depth and a mask, got {len(indices)}: "
                "provide RGB/, depth/ and GT/, or set stage_one=base to generate the masks"
            )
        log.info("%d of the %d images in %s have usable depth and masks", len(indices), len(samples), directory)
        split_index = max(1, min(sum(samples[index] in validation for index in indices), len(indices) - 1))
        self.validation_samples += [cache[index] for index in indices[:split_index][: recipe.max_validation_samples]]
        return SampleSubset(cache, indices[split_index:])

    def _load_image_dataset(self, directory: Path) -> list[SampleSubset]:
        """Extend `validation_samples`, and return the training subsets."""
        recipe = self._recipe
        split = split_images(directory, recipe.validation_image_count, recipe.reserved_image_count, recipe.split_method)
        validation_cache = self._cache_samples("held-out", split.validation[: recipe.max_validation_samples])
        self.validation_samples += [validation_cache[index] for index in range(len(validation_cache))]
        reserved_cache = self._cache_samples("reserved", split.reserved)
        train_cache = self._cache_samples("others", split.train[: recipe.train_image_count])
        return [SampleSubset(cache, range(len(cache))) for cache in (reserved_cache, train_cache) if len(cache)]

    def _cache_samples(
        self, name: str, samples: list[ImageSample], pseudo_labels: SampleCache | None = None, with_depth: bool = False
    ) -> SampleCache:
        def create_sample(index: int) -> Sample:
            pseudo_label = pseudo_labels[index][MASK_KEY] if pseudo_labels else None
            return self._read_sample(samples[index], pseudo_label, with_depth)

        depth_near = with_depth and self._recipe.depth_near
        key = fingerprint_image_samples(samples), self._sample_size, self._prior_digest, depth_near
        return SampleCache(f"drlf-{name}", len(samples), create_sample, key).populate_cache()

    def _read_sample(self, files: ImageSample, pseudo_label: np.ndarray | None, with_depth: bool) -> Sample:
        """Read `files` as squares, omitting the key of any array that is unavailable.

        Without a mask file, the (H, W) uint8 `pseudo_label` is refined with the depth, or discarded if unreliable.
        """
        assert files.image
        frame, size = read_image(files.image), self._sample_size
        sample = {IMAGE_KEY: resize_image(frame.rgb, size, size)}
        if self._prior_predictor:
            sample |= self._prior_predictor.predict_maps(frame.rgb, size)
        if files.mask:
            sample[MASK_KEY] = resize_image(read_mask(files.mask) * np.uint8(255), size, size)
        if not (with_depth and files.depth and (depth_map := attach_depth(frame, files.depth, files.depth_near).depth)):
            return sample
        depth = normalize_depth(depth_map, sample[MASK_KEY] / np.float32(255) if files.mask else sample[PRIOR_KEY])
        if depth is None:
            return sample
        if not files.mask and pseudo_label is not None:
            logit = (resize_image(pseudo_label, size, size) / np.float32(127.5) - 1) * 3
            if (mask := refine_pseudo_label(compute_sigmoid(logit), depth)) is not None:
                sample[MASK_KEY] = mask
        return sample | {DEPTH_KEY: depth}
