"""Augmented tiles along a cached scene's boundary, as the network receives them at its first and later scales."""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.training.augmentation import Rng, add_noise, generate_smooth_noise, jitter_color, jitter_exposure
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Sample

LATER_SCALE_FRACTION = 0.5
"""The fraction of an exact scene's tiles whose prior imitates the network's output at a coarser scale."""


def sample_tile(scene: Sample, size: int, rng: Rng) -> Sample:
    """Return (size, size) uint8 `IMAGE_KEY`, "alpha" and "prior", with the flags "is_matte" and "is_exact"."""
    is_matte = bool(scene["is_exact"]) and rng.random() < LATER_SCALE_FRACTION
    scene_size, prior_size = np.array(scene["alpha"].shape[::-1]), len(scene["prior"])
    if is_matte:
        scale = rng.uniform(0.6, 1.25)
    else:
        scale = min(rng.uniform(1, 2.3) * prior_size / np.sqrt(scene_size.prod()), 1.3)
    # The tile is sampled at about the scene's resolution and then reduced, which avoids aliasing.
    sampled_size = max(size, round(size / scale))
    angle = rng.normal(0, 0.2) if rng.random() < 0.7 else rng.uniform(-np.pi, np.pi)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (rng.choice([-1, 1]), 1)
    linear *= size / scale / sampled_size
    center = _sample_boundary_point(scene, rng) * scene_size + rng.normal(0, 0.2 * size / scale, 2)
    origin = center - linear.sum(1) * sampled_size / 2

    def warp_to_tile(array: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        factors = np.array(array.shape[1::-1]) / scene_size
        matrix = np.column_stack([linear * factors[:, None], origin * factors - 0.5])
        flags, shape = interpolation | cv2.WARP_INVERSE_MAP, (sampled_size, sampled_size)
        return resize_image(
            cv2.warpAffine(array, matrix, shape, flags=flags, borderMode=cv2.BORDER_REFLECT), size, size
        )

    rgb, alpha = (
        warp_to_tile(scene[key], cv2.INTER_CUBIC if scale > 0.8 else cv2.INTER_LINEAR) for key in (IMAGE_KEY, "alpha")
    )
    prior = warp_to_tile(scene["prior"])
    return {
        IMAGE_KEY: _simulate_camera(rgb, rng),
        "alpha": alpha,
        "prior": _imitate_coarser_matte(alpha, prior, rng) if is_matte else prior,
        "is_matte": np.array(is_matte, np.float32),
        "is_exact": scene["is_exact"],
    }


def _sample_boundary_point(scene: Sample, rng: Rng) -> np.ndarray:
    """Return (x, y) as fractions of the scene's size, mostly where the true alpha or the prior is fractional."""
    alpha = scene["alpha"][::4, ::4] if rng.random() < 0.6 else scene["prior"][::2, ::2]
    rows, columns = np.nonzero((alpha > 20) & (alpha < 235))
    if not len(rows) or rng.random() < 0.06:
        return rng.random(2)
    index = rng.integers(len(rows))
    return np.array([columns[index], rows[index]]) / alpha.shape[::-1]


def _imitate_coarser_matte(alpha: np.ndarray, probability: np.ndarray, rng: Rng) -> np.ndarray:
    """Return `alpha` at a lower resolution, displaced a little, and with some of the errors of `probability`."""
    size = len(alpha)
    grid = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))
    grid += generate_smooth_noise(rng, 5, size, size, 2) * rng.uniform(0, 1.5)
    matte = cv2.remap(alpha, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
    weight = (generate_smooth_noise(rng, 4, size, size) * 0.3 + rng.uniform(-0.3, 0.45)).clip(0, 1)
    matte = cv2.blendLinear(probability, matte, weight, 1 - weight)
    reduced_size = round(size / rng.uniform(1.5, 4))
    matte = cv2.GaussianBlur(resize_image(matte, reduced_size, reduced_size), (0, 0), rng.uniform(0.3, 1))
    return resize_image(matte, size, size)


def _simulate_camera(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Apply color jitter, and at random exposure jitter, sharpening, noise and JPEG compression."""
    rgb = jitter_color(rgb, rng, 0.3)
    if rng.random() < 0.4:
        rgb = jitter_exposure(rgb, rng)
    if rng.random() < 0.07:
        rgb = cv2.transform(rgb, np.full((3, 3), 1 / 3))
    if rng.random() < 0.3:
        strength = rng.uniform(0.2, 1)
        rgb = cv2.addWeighted(rgb, 1 + strength, cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.7, 2)), -strength, 0)
    if rng.random() < 0.5:
        rgb = add_noise(rgb, rng, rng.uniform(0.5, 5))
    if rng.random() < 0.5:
        _, encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))])
        rgb = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return rgb
