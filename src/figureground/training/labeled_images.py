"""Loads images with their masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from figureground.datasets.images import ImageSample
from figureground.datasets.masks import read_mask
from figureground.media.images.reader import open_image, read_image
from figureground.ops.resize import resize_image
from figureground.training.sample_cache import fingerprint_files

UNLABELED = 128
"""The mask value of a pixel whose class is unknown."""


class LabeledImage(NamedTuple):
    """An (H, W, 3) uint8 RGB image, and its subject's (H, W) uint8 mask from 0 to 255."""

    rgb: np.ndarray
    mask: np.ndarray

    @classmethod
    def from_file(cls, image_path: Path, mask: np.ndarray) -> "LabeledImage":
        """Read an image, and resize the boolean `mask` to match it."""
        rgb = read_image(image_path).rgb
        return cls(rgb, resize_image(mask.astype(np.uint8) * 255, rgb.shape[1], rgb.shape[0]))

    @classmethod
    def from_sample(cls, sample: ImageSample) -> "LabeledImage":
        """Read a data set sample that has an image and a mask."""
        assert sample.image and sample.mask
        return cls.from_file(sample.image, read_mask(sample.mask))

    @classmethod
    def from_trimap(cls, sample: ImageSample) -> "LabeledImage":
        """Read a sample whose mask is an Oxford-IIIT Pet trimap: 1 is foreground, 2 background and 3 unlabeled."""
        assert sample.image and sample.mask
        rgb = read_image(sample.image).rgb
        with open_image(sample.mask) as file:
            trimap = np.asarray(file)
        mask = np.select([trimap == 1, trimap == 2], [255, 0], UNLABELED).astype(np.uint8)
        return cls(rgb, resize_image(mask, rgb.shape[1], rgb.shape[0]))


def read_random_image(samples: Sequence[ImageSample], rng: np.random.Generator) -> LabeledImage:
    """Read one of `samples`, chosen uniformly."""
    return LabeledImage.from_sample(samples[int(rng.integers(len(samples)))])


def fingerprint_image_samples(samples: Sequence[ImageSample]) -> object:
    """Return a cache key for the image, mask and depth files of `samples`."""
    return fingerprint_files(path for sample in samples for path in (sample.image, sample.mask, sample.depth))
