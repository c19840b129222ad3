"""Training prompts: the target mask, perturbed to imitate the errors of a full-frame pass and of flow warping."""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.ops.warp import get_pixel_grid, warp_backward
from figureground.segment.prompts import encode_box_prompt, encode_empty_prompt, encode_mask_prompt
from figureground.structures import Box
from figureground.training.augmentation import Rng, generate_smooth_noise
from figureground.training.msaps.samples import DISTRACTOR_MASK_KEY
from figureground.training.task import Sample


def add_training_prompt(sample: Sample, rng: Rng, empty_probability: float) -> Sample:
    """Return `sample` with a "prompt", which is empty with `empty_probability` unless there is a distractor mask.

    The distractor may replace or join the subject as the target.
    """
    sample = dict(sample)
    distractor_mask, size = sample.pop(DISTRACTOR_MASK_KEY, None), len(sample["mask"])
    if distractor_mask is None and rng.random() < empty_probability:
        return sample | {"prompt": encode_empty_prompt(size)}
    components = _split_components(sample["mask"]) if distractor_mask is None else []
    if len(components) > 1 and rng.random() < 0.35:  # Separate objects of one image are real distractors.
        distractor_mask = components[rng.integers(len(components))]
        sample["mask"] = cv2.subtract(sample["mask"], distractor_mask)
    if distractor_mask is not None and distractor_mask.any() and (random_value := rng.random()) < 0.55:
        if random_value < 0.35:
            sample["mask"], distractor_mask = distractor_mask, sample["mask"]
        else:
            sample["mask"], distractor_mask = cv2.add(distractor_mask, sample["mask"]), None
    if rng.random() < (0.1 if distractor_mask is None else 0.3) and (box := Box.from_mask(sample["mask"] > 127)):
        margins = rng.normal(0.03, 0.05, 4) * (-box.width, -box.height, box.width, box.height)
        return sample | {"prompt": encode_box_prompt(size, (np.array(box) + margins) / size)}
    is_truncated = len(components) == 1 and rng.random() < 0.12
    prompt_mask = _truncate_mask(sample["mask"], rng) if is_truncated else sample["mask"]
    return sample | {"prompt": encode_mask_prompt(size, _perturb_mask(prompt_mask, distractor_mask, rng))}


def _split_components(mask: np.ndarray) -> list[np.ndarray]:
    """Return a copy of `mask` for each connected component with at least a fifth of the largest one's area."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((mask > 0).view(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    return [mask * (labels == index + 1) for index in np.flatnonzero(areas >= 0.2 * areas.max(initial=0))]


def _truncate_mask(mask: np.ndarray, rng: Rng) -> np.ndarray:
    """Remove 8% to 45% of a nonempty `mask` along a random line, so that the crop pass learns to complete objects."""
    distance = get_pixel_grid(*mask.shape) @ rng.standard_normal(2, np.float32)
    return mask * (distance >= np.quantile(distance[mask > 0], rng.uniform(0.08, 0.45)))


def _perturb_mask(mask: np.ndarray, distractor_mask: np.ndarray | None, rng: Rng) -> np.ndarray:
    """Convert a uint8 `mask` to an inaccurate float32 probability map at a quarter of its size."""
    size = len(mask) // 4
    coarse_mask = resize_image(mask, size, size) / np.float32(255)

    def generate_noise(min_grid_size: int, max_grid_size: int, channel_count: int = 1) -> np.ndarray:
        return generate_smooth_noise(rng, int(rng.integers(min_grid_size, max_grid_size)), size, size, channel_count)

    if distractor_mask is not None and rng.random() < 0.4:
        leakage = resize_image(distractor_mask, size, size) * np.float32(rng.uniform(0, 0.5) / 255)
        coarse_mask = np.maximum(coarse_mask, leakage)
    flow_scale = size * rng.uniform(0.01, 0.055)
    flow = (generate_noise(3, 9, 2) + rng.normal(0, 0.6, 2).astype(np.float32)) * np.float32(flow_scale)
    coarse_mask = warp_backward(coarse_mask, flow)
    # Blurring and a spatially varying threshold remove thin parts, fill gaps, and dilate or erode the rest.
    threshold = rng.uniform(0.3, 0.65) + 0.12 * generate_noise(4, 10)
    blurred = cv2.GaussianBlur(coarse_mask, (0, 0), size * rng.uniform(0.012, 0.06))
    steepness = np.float32(rng.uniform(2, 8))
    coarse_mask = ((blurred - threshold.clip(0.15, 0.85)) * steepness + 0.5).clip(0, 1) * (blurred > 0.02)
    if rng.random() < 0.4:  # False negatives.
        coarse_mask *= 1 - (3 * generate_noise(4, 8) - 2).clip(0, rng.uniform(0.5, 1))
    if rng.random() < 0.4:  # False positives.
        coarse_mask = np.maximum(coarse_mask, (3 * generate_noise(4, 9) - 3.8).clip(0, rng.uniform(0.3, 1)))
    return coarse_mask.astype(np.float32)
