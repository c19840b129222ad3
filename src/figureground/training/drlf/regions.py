"""Random regions, noise and warps of square maps, from which priors and depth are synthesized."""

import cv2
import numpy as np

from figureground.ops.warp import get_pixel_grid, warp_backward
from figureground.training.augmentation import Rng, generate_smooth_noise


def sample_noise(rng: Rng, size: int, min_grid_size: int, max_grid_size: int, channel_count: int = 1) -> np.ndarray:
    """Return (size, size) smooth noise with a standard deviation of about 1, from a grid of random size."""
    return generate_smooth_noise(rng, int(rng.integers(min_grid_size, max_grid_size + 1)), size, size, channel_count)


def get_normalized_coordinates(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every pixel's x and y in [0, 1), each (size, size)."""
    grid = get_pixel_grid(size, size)
    return grid[..., 0] / size, grid[..., 1] / size


def sample_plane(rng: Rng, size: int) -> np.ndarray:
    """Return a (size, size) plane that is 0 at the center, with a standard normal gradient."""
    x, y = get_normalized_coordinates(size)
    return (x - 0.5) * rng.normal() + (y - 0.5) * rng.normal()


def blur_map(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return the float32 Gaussian blur of `values`. `sigma` is a fraction of the map's size."""
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma * len(values))


def apply_elastic_warp(values: np.ndarray, rng: Rng, magnitude: float) -> np.ndarray:
    """Randomly translate and deform float32 `values`. `magnitude` is a fraction of the map's size."""
    flow = sample_noise(rng, len(values), 4, 14, 2) + rng.standard_normal(2, np.float32) * 0.7
    return warp_backward(values, flow * (magnitude * len(values)))


def sample_region(image: np.ndarray, rng: Rng, radius: float, seed_mask: np.ndarray | None = None) -> np.ndarray:
    """Return an (S, S) boolean region that follows the image's edges, like an object or a segmentation error.

    Args:
        image: (S, S, 3) uint8.
        rng: The random generator.
        radius: The region's approximate maximum radius, as a fraction of S.
        seed_mask: The candidates for the region's seed pixel. If it is None or empty, every pixel is a candidate.
    """
    size = len(image)
    candidates = np.flatnonzero(seed_mask) if seed_mask is not None and seed_mask.any() else np.arange(size * size)
    row, column = divmod(int(rng.choice(candidates)), size)
    blurred = cv2.blur(image, (3, 3)).astype(np.float32)
    (x, y), stretch = get_normalized_coordinates(size), rng.lognormal(0, 0.4)
    color_distance = cv2.transform(np.abs(blurred - blurred[row, column]), np.ones((1, 3))) / rng.uniform(80, 400)
    spatial_distance = np.hypot((x - column / size) * stretch, (y - row / size) / stretch) / radius
    region = color_distance + spatial_distance**2 + 0.2 * sample_noise(rng, size, 4, 10) < 1
    return cv2.medianBlur(region.view(np.uint8), 5).view(bool)


def scale_and_translate(values: np.ndarray, rng: Rng, scale: float, max_offset: float) -> np.ndarray:
    """Scale `values` about the center, and translate it randomly by up to `max_offset`, a fraction of its size."""
    size = len(values)
    offset = size * ((1 - scale) / 2 + rng.uniform(-max_offset, max_offset, 2) * (1, 0.6))
    return cv2.warpAffine(values, np.column_stack([np.eye(2) * scale, offset]), (size, size))


def sample_shape_mask(rng: Rng, size: int) -> np.ndarray:
    """Return the (size, size) boolean mask of a random blob, ellipse or polygon."""
    vertex_count = int(rng.choice([3, 4, 4, 5, 6, 40, 40, 40, 40]))
    angles = (np.arange(vertex_count) + 0.5) * 2 * np.pi / vertex_count + rng.choice([0, rng.uniform(0, 6)])
    radius_modulation = 1 + rng.choice([0, 0.15, 0.3]) * np.sin(angles * rng.integers(2, 7))
    radii = rng.uniform(0.08, 0.3) * rng.lognormal(0, 0.2, 2) * radius_modulation[:, None]
    vertices = rng.uniform(0.22, 0.78, 2) + radii * np.column_stack([np.cos(angles), np.sin(angles)])
    return cv2.fillPoly(np.zeros((size, size), np.uint8), [(vertices * size).astype(np.int32)], (1,)).view(bool)
