"""Random crops, color jitter, noise and compression artifacts, on (H, W, 3) uint8 RGB images."""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.structures import Box

Rng = np.random.Generator


def sample_crop_box(shape: tuple[int, ...], rng: Rng, min_fraction: float, max_fraction: float = 1.0) -> Box:
    """Return a random box whose height and width are `min_fraction` to `max_fraction` of those in `shape`."""
    height, width = np.maximum(1, np.array(shape[:2]) * rng.uniform(min_fraction, max_fraction, 2)).astype(int)
    top, left = rng.integers(shape[0] - height + 1), rng.integers(shape[1] - width + 1)
    return Box(int(left), int(top), int(left + width), int(top + height))


def jitter_color(rgb: np.ndarray, rng: Rng, strength: float) -> np.ndarray:
    """Scale brightness, contrast and saturation by random factors in [1 - `strength`, 1 + `strength`]."""
    brightness, contrast, saturation = rng.uniform(1 - strength, 1 + strength, 3)
    channel_matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
    offset = np.full((3, 1), 115 * (1 - contrast))
    return cv2.transform(rgb, brightness * np.hstack([contrast * channel_matrix, offset]))


def jitter_exposure(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Apply a random gamma and white balance, from underexposed to overexposed."""
    levels = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.uniform(-0.6, 0.7)) * rng.uniform(0.85, 1.15, 3)
    return cv2.LUT(rgb, (levels.clip(0, 1) * 255).astype(np.uint8))


def add_noise(rgb: np.ndarray, rng: Rng, sigma: float) -> np.ndarray:
    """Add Gaussian noise with a standard deviation of `sigma` gray levels."""
    return cv2.add(rgb, rng.standard_normal(rgb.shape, np.float32) * sigma, dtype=cv2.CV_8U)


def degrade_image(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Simulate a small crop of a video frame, with motion blur, downsampling, noise and JPEG compression."""
    height, width = rgb.shape[:2]
    if rng.random() < 0.4:
        blur_kernel = np.zeros((9, 9), np.float32)
        dx, dy = (int(value) for value in rng.integers(-4, 5, 2))
        cv2.line(blur_kernel, (4 - dx, 4 - dy // 2), (4 + dx, 4 + dy // 2), (1,))
        rgb = cv2.filter2D(rgb, -1, blur_kernel / blur_kernel.sum())
    scale = rng.uniform(0.35, 1)
    downsampled = add_noise(resize_image(rgb, round(width * scale), round(height * scale)), rng, rng.uniform(0, 5))
    _, encoded = cv2.imencode(".jpg", downsampled, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])
    return resize_image(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), width, height)


def generate_smooth_noise(rng: Rng, grid_size: int, height: int, width: int, channel_count: int = 1) -> np.ndarray:
    """Return float32 standard normal noise on a `grid_size` square grid, upsampled bicubically."""
    grid = rng.standard_normal((grid_size, grid_size, channel_count), np.float32)
    return cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
