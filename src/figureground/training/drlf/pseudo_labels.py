"""Pseudo-labels for RGB-D images without masks: predicted by the pipeline of `best`, then refined with depth."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from figureground.datasets.images import ImageSample
from figureground.media.images.reader import read_image
from figureground.models.specs import open_checkpoint, resolve_model_spec
from figureground.networks.drlf.recombination import compute_depth_affinity
from figureground.ops.depth import compute_boundary_contrast
from figureground.ops.logit import compute_logit
from figureground.segment.assembly import create_segmenter
from figureground.structures import InferenceSettings
from figureground.training.drlf.regions import blur_map
from figureground.training.drlf.sample_keys import MASK_KEY
from figureground.training.sample_cache import SampleCache, fingerprint_files
from figureground.training.task import Sample


def cache_pseudo_labels(samples: Sequence[ImageSample], model_name: str, device: str) -> SampleCache:
    """Cache an (H, W) uint8 mask per image. The model selects the subject, and SAM 2.1 refines its mask."""
    segmenter = create_segmenter(replace(resolve_model_spec(model_name), refiners=("crop", "depth", "sam")), device)

    def create_sample(index: int) -> Sample:
        image_path = samples[index].image
        assert image_path
        return {MASK_KEY: segmenter.segment_image(read_image(image_path), InferenceSettings()).alpha_uint8}

    key = fingerprint_files(sample.image for sample in samples), open_checkpoint(model_name).digest
    return SampleCache("model-labels", len(samples), create_sample, key).populate_cache()


def refine_pseudo_label(probability: np.ndarray, depth: np.ndarray) -> np.ndarray | None:
    """Correct a predicted `probability` with normalized sensor `depth`, both (S, S) float32.

    Returns:
        An (S, S) uint8 mask; None if it is nearly empty, largely uncertain, or farther than its surroundings.
    """
    tensors = (torch.from_numpy(values)[None, None] for values in (depth, probability))
    affinity = compute_depth_affinity(*tensors)[0, 0].numpy()
    # Depth can flip only low-confidence pixels. Nearly all confident foreground pixels have a positive affinity.
    logit = compute_logit(probability) + 2 * blur_map(affinity - 0.4, 0.01)
    mask = (logit / 3 + 0.5).clip(0, 1)
    area = np.count_nonzero(logit > 0)
    # The erosion excludes the thin uncertain band along every edge.
    uncertain_area = cv2.erode((np.abs(logit) < 1.5).view(np.uint8), np.ones((3, 3), np.uint8)).sum()
    if area < 0.003 * mask.size or uncertain_area > 0.15 * area or compute_boundary_contrast(depth, mask) < -0.03:
        return None
    return np.rint(mask * 255).astype(np.uint8)
