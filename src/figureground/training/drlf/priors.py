"""Priors for training: stage 1's predictions, and simulations of its errors. A prior is an (S, S) probability map."""

import numpy as np

from figureground.models.checkpoint import Checkpoint
from figureground.ops.logit import compute_logit, compute_sigmoid
from figureground.ops.resize import paste_into_frame, resize_image
from figureground.runtime.device import create_backend
from figureground.runtime.session_cache import SessionCache
from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Instance
from figureground.training.augmentation import Rng
from figureground.training.drlf.regions import apply_elastic_warp, blur_map, sample_noise, sample_region
from figureground.training.drlf.sample_keys import ESTIMATED_DEPTH_KEY, PRIOR_KEY
from figureground.training.task import Sample


class PriorPredictor:
    """Runs stage 1 of an MS-APS checkpoint."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.saliency = SaliencyPredictor(SessionCache(checkpoint, create_backend(device)))

    def predict_maps(self, rgb: np.ndarray, output_size: int) -> Sample:
        """Return the prior after the crop pass and the estimated depth, each (output_size, output_size) float32."""
        input_size = self.saliency.config.video_input_size
        coarse_probability, depth = self.saliency.predict_full_frame(rgb, input_size)
        instance = self.saliency.predict_crop(rgb, Instance.from_full_frame(coarse_probability, rgb.shape), input_size)
        maps = {PRIOR_KEY: paste_into_frame(instance, rgb.shape, *rgb.shape[1::-1]), ESTIMATED_DEPTH_KEY: depth}
        return {key: resize_image(values, output_size, output_size) for key, values in maps.items()}


def synthesize_prior(mask: np.ndarray, rng: Rng) -> np.ndarray:
    """Return a prior that differs from the float32 `mask`, in [0, 1], only at its edges."""
    soft_mask = blur_map(apply_elastic_warp(mask, rng, rng.uniform(0, 0.004)), rng.uniform(0.003, 0.008))
    logit_scale = rng.uniform(4, 9) + sample_noise(rng, len(mask), 3, 8)
    return compute_sigmoid((2 * soft_mask - 1) * logit_scale)


def perturb_prior(prior: np.ndarray, image: np.ndarray, subject_mask: np.ndarray, rng: Rng) -> np.ndarray:
    """Add a false negative inside the boolean `subject_mask` or a false positive outside it, with equal probability."""
    radius = float(np.sqrt(subject_mask.mean())) * rng.uniform(0.25, 0.9) + 0.05
    if rng.random() < 0.5:
        region = sample_region(image, rng, radius, subject_mask) & (blur_map(subject_mask, 0.01) > 0.1)
        return shift_region_logit(prior, region, rng.normal(0, 2.5), rng, increase=False)
    neighborhood = blur_map(subject_mask, 0.04) > (0.05 if rng.random() < 0.7 else -1)
    region = sample_region(image, rng, radius, neighborhood & ~subject_mask)
    return shift_region_logit(prior, region, rng.normal(0, 2.5), rng)


def shift_region_logit(
    prior: np.ndarray, region: np.ndarray, target_logit: float, rng: Rng, increase: bool = True
) -> np.ndarray:
    """Move the logit of `prior` to `target_logit` plus noise inside the boolean `region`, whose border is blurred.

    With `increase`, no pixel's logit decreases; without it, none increases.
    """
    weight = blur_map(region, 0.004 * 6 ** rng.random())
    noisy_target = target_logit + sample_noise(rng, len(prior), 4, 12) * rng.uniform(0.3, 1.5)
    logit = compute_logit(prior)
    shift = (np.maximum if increase else np.minimum)(noisy_target - logit, 0)
    return compute_sigmoid(logit + shift * (2 * weight).clip(0, 1))
