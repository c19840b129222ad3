"""Deterministic training and validation splits of data sets."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from figureground.datasets.images import ImageSample, get_sample_name, list_image_samples
from figureground.datasets.videos import VideoSequence, list_video_sequences
from figureground.errors import FiguregroundError
from figureground.media.listing import list_files
from figureground.models.checkpoint import SplitMethod
from figureground.structures import DepthNear


class ImageSplit(NamedTuple):
    """An image data set's subsets. `reserved` trains later stages, which need a predictor's errors on unseen images."""

    train: list[ImageSample]
    reserved: list[ImageSample]
    validation: list[ImageSample]


def split_images(
    directory: Path,
    validation_count: int,
    reserved_count: int,
    method: SplitMethod,
    mask_directory_name: str | None = None,
) -> ImageSplit:
    """Split the images that have masks. The two counts are capped at a tenth and a fifth of the data set."""
    mask_directory = directory / mask_directory_name if mask_directory_name else None
    samples = [sample for sample in list_image_samples(directory, mask_directory) if sample.image and sample.mask]
    if len(samples) < 3:
        raise FiguregroundError(f"{directory} must have at least 3 images with masks, got {len(samples)}")
    samples = _shuffle_samples(samples, method)
    validation_end = max(1, min(validation_count, len(samples) // 10))
    reserved_end = validation_end + min(reserved_count, max(1, len(samples) // 5))
    return ImageSplit(samples[reserved_end:], samples[validation_end:reserved_end], samples[:validation_end])


def split_reserved_images(
    directory: Path | None, validation_count: int, reserved_count: int, method: SplitMethod
) -> ImageSplit:
    """Split the `reserved` subset of `split_images`: three quarters train stage 2, and a quarter stays reserved.

    For variety, stage 2 also gets two of stage 1's training images per reserved image.
    """
    if not directory:
        return ImageSplit([], [], [])
    train, reserved, validation = split_images(directory, validation_count, reserved_count, method)
    split_index = len(reserved) // 4
    return ImageSplit(
        reserved[split_index:] + train[: 2 * len(reserved)], reserved[:split_index] or reserved, validation
    )


def split_rgbd_pairs(
    directory: Path, test_directory: Path | None, depth_near: DepthNear, method: SplitMethod
) -> tuple[list[ImageSample], list[ImageSample]]:
    """Split the images with depth maps 9:1 into training and validation, excluding the names in `test_directory`."""
    test_names = set(map(get_sample_name, list_files(test_directory))) if test_directory else set()
    samples = list_image_samples(directory, depth_near=depth_near)
    pairs = [sample for sample in samples if sample.image and sample.depth and sample.name not in test_names]
    if len(pairs) < 2:
        raise FiguregroundError(
            f"{directory} must have at least 2 images with depth maps in RGB/ and depth/, got {len(pairs)}"
        )
    pairs = _shuffle_samples(pairs, method)
    validation_count = max(1, len(pairs) // 10)
    return pairs[validation_count:], pairs[:validation_count]


def split_videos(
    directory: Path | None, split_name: str, validation_names: Sequence[str]
) -> tuple[list[VideoSequence], list[VideoSequence]]:
    """Split a video data set into training and validation sequences.

    Without `validation_names`, every fifth sequence is used for validation. A data set of one sequence uses the last
    fifth of its labeled frames.
    """
    if not directory:
        return [], []
    videos = [video for video in list_video_sequences(directory, split_name) if video.frames]
    names = [video.name for video in videos]
    if unknown_names := set(validation_names) - set(names):
        raise FiguregroundError(
            f"held_out_clips must name sequences in {directory}, got {', '.join(sorted(unknown_names))}"
        )
    validation_names = validation_names or names[::-5]
    if len(videos) == 1 and len(masks := list(videos[0].masks.items())) > 1:
        train_count = len(masks) * 4 // 5
        train_masks, validation_masks = dict(masks[:train_count]), dict(masks[train_count:])
        return [replace(videos[0], masks=train_masks)], [replace(videos[0], masks=validation_masks)]
    if len(validation_names) >= len(videos):
        raise FiguregroundError(
            f"{directory} has too few labeled frames for a training and a validation set: "
            f"got {len(videos)} sequences, {len(validation_names)} of them for validation"
        )
    return (
        [video for video in videos if video.name not in validation_names],
        [video for video in videos if video.name in validation_names],
    )


def _shuffle_samples(samples: Sequence[ImageSample], method: SplitMethod) -> list[ImageSample]:
    """Return `samples` in a deterministic order. With "hash", adding a sample preserves the order of the others."""
    if method == "hash":
        return sorted(samples, key=lambda sample: hashlib.sha256(os.fsencode(sample.name)).digest())
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
