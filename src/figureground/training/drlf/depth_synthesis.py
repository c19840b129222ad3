"""Synthetic depth for images without a depth map. Maps are square float32, larger is nearer, and the subject is near 0.

Depth derived from the mask alone would leak the target. So distractors share the subject's depth, the subject touches
its support surface, and sensor errors are simulated.
"""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.training.augmentation import Rng
from figureground.training.drlf.regions import (
    apply_elastic_warp,
    blur_map,
    get_normalized_coordinates,
    sample_noise,
    sample_plane,
    sample_region,
)


def synthesize_background_depth(
    image: np.ndarray, subject_mask: np.ndarray, rng: Rng, base_depth: np.ndarray | None
) -> np.ndarray:
    """Return the depth of everything but the subject: a far surface, with random planes and objects in front of it.

    The far surface is `base_depth`, a normalized map in [0, 1], or a noisy plane if that is None.
    """
    size, (x, y) = len(image), get_normalized_coordinates(len(image))
    far_depth = -rng.uniform(0.15, 1.2)
    depth = far_depth + sample_plane(rng, size) * rng.uniform(0, 0.5)
    depth = depth + sample_noise(rng, size, 2, 6) * rng.uniform(0, 0.12)
    if base_depth is not None:
        depth = far_depth + (base_depth - base_depth.mean()) * rng.uniform(0.5, 1.5)
    rows, columns = np.nonzero(subject_mask) if subject_mask.any() else (np.array([size]), np.array([0]))
    bottom = rows.max() / size
    if rng.random() < 0.55:  # Ground plane.
        ground_offset = y - bottom - rng.uniform(0, 0.4) * (bottom > 0.95) + (x - 0.5) * rng.normal(0, 0.08)
        depth = np.maximum(depth, ground_offset * rng.uniform(0.7, 3))
    if rng.random() < 0.15:  # Side wall.
        depth = np.maximum(depth, (np.abs(x - rng.integers(2)) - rng.uniform(0.8, 1.1)) * rng.uniform(1, 4))
    if rng.random() < 0.15:  # Support under the subject.
        half_width = np.ptp(columns) / size * rng.uniform(0.3, 0.9)
        support_mask = (np.abs(x - columns.mean() / size) < half_width) & (y > bottom - 0.04)
        depth = np.where(support_mask, np.maximum(depth, 0), depth)
    for _ in range(rng.integers(5)):
        object_depth = rng.normal(0, 0.15) if rng.random() < 0.25 else far_depth * rng.uniform(0.2, 1.2)
        object_mask = sample_region(image, rng, rng.uniform(0.1, 0.5), ~subject_mask)
        depth = np.where(object_mask, np.maximum(depth, object_depth + 0.2 * sample_plane(rng, size)), depth)
    return depth.astype(np.float32)


def insert_object_depth(depth: np.ndarray, object_mask: np.ndarray, mean_depth: float, rng: Rng) -> np.ndarray:
    """Fill the boolean `object_mask` with a convex, tilted surface. Each connected component has a random offset."""
    if not object_mask.any():
        return depth
    size = len(depth)
    component_count, component_labels = cv2.connectedComponents(object_mask.view(np.uint8))
    surface = (
        blur_map(object_mask, rng.uniform(0.02, 0.06)) * rng.uniform(0, 0.35)
        + sample_plane(rng, size) * rng.uniform(0, 0.6)
        + sample_noise(rng, size, 3, 9) * rng.uniform(0, 0.06)
        + rng.normal(0, 0.08, component_count).take(np.asarray(component_labels, np.int32))
    )
    return np.where(object_mask, surface - surface[object_mask].mean() + mean_depth, depth).astype(np.float32)


def simulate_depth_sensor(depth: np.ndarray, image: np.ndarray, rng: Rng) -> np.ndarray:
    """Add the errors of a depth camera or a stereo matcher to an exact `depth`, then apply `degrade_depth`."""
    size = len(depth)
    if rng.random() < 0.3:  # Texture-copying artifacts of stereo matching.
        depth = depth + blur_map(image[..., 1], 0.01) / 255 * rng.normal(0, 0.15)
    if rng.random() < 0.25:  # An inpainted hole.
        depth = np.where(sample_region(image, rng, rng.uniform(0.1, 0.4)), blur_map(depth, 0.08), depth)
    if rng.random() < 0.45:  # Foreground dilation.
        depth = cv2.dilate(depth, np.ones(rng.choice([1, 3, 3, 5], 2), np.uint8))
    if rng.random() < 0.4:  # Loss of thin structures.
        depth = cv2.medianBlur(depth, int(rng.choice([3, 5])))
    depth = apply_elastic_warp(blur_map(depth, 0.003 * 6 ** (rng.random() ** 2)), rng, rng.uniform(0, 0.014))
    depth = depth + sample_noise(rng, size, 8, 40) * (0.05 * rng.random() ** 3)
    return degrade_depth(np.exp(depth * rng.uniform(0.2, 1.5)) if rng.random() < 0.4 else depth, rng)


def degrade_depth(depth: np.ndarray, rng: Rng) -> np.ndarray:
    """Randomly apply pixel noise, quantization, downsampling and NaN holes. The output may be smaller than `depth`."""
    size, depth_range = len(depth), float(np.ptp(depth)) + 1e-6
    if rng.random() < 0.25:
        depth = depth + rng.standard_normal(depth.shape, np.float32) * (depth_range * rng.uniform(0, 0.03))
    if rng.random() < 0.15:
        depth = np.round(depth / depth_range * rng.uniform(6, 40))
    if rng.random() < 0.1:
        reduced_size = int(size * rng.uniform(0.25, 0.7))
        depth = resize_image(depth, reduced_size, reduced_size)
    if rng.random() < 0.2:
        depth = np.where(sample_noise(rng, len(depth), 4, 30) > rng.uniform(0.7, 2), np.nan, depth)
    return depth.astype(np.float32)


def sample_noise_depth(rng: Rng, size: int) -> np.ndarray:
    """Return a map of pure noise, at a resolution from 0.1 to 3 times `size`."""
    grid_size = int(size * rng.choice([0.1, 0.4, 1, 2, 3]))
    if grid_size >= size:
        return rng.random((grid_size, grid_size), np.float32)
    return sample_noise(rng, size, grid_size, grid_size)
