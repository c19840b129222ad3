"""The errors of an alpha matte (Rhemann et al., CVPR 2009), over the whole image."""

from pathlib import Path

import cv2
import numpy as np

from figureground.datasets.layouts import JPEG_SUFFIXES
from figureground.datasets.masks import read_probability_map
from figureground.ops.resize import resize_image

MAX_IMAGE_SIZE = 2048
"""Images and mattes whose longer side exceeds this many pixels are scaled down to it."""
SOFT_ALPHA_RANGE = (0.02, 0.98)
EDGE_RADIUS = 10
"""Edge MAD covers the pixels within this distance of one whose true alpha is in `SOFT_ALPHA_RANGE`."""
GRADIENT_SIGMA = 1.4
CONNECTIVITY_LEVELS = np.arange(1, 11) / 10
CONNECTIVITY_TOLERANCE = 0.15


def limit_image_size(image: np.ndarray) -> np.ndarray:
    """Scale `image` down so that its longer side is at most `MAX_IMAGE_SIZE`."""
    scale = MAX_IMAGE_SIZE / max(image.shape[:2])
    return image if scale >= 1 else resize_image(image, *(max(1, round(size * scale)) for size in image.shape[1::-1]))


def read_target_matte(path: Path) -> np.ndarray:
    """Read a true matte as (H, W) uint8 at the scored size. In a JPEG, alpha below 0.02 is noise, and becomes 0."""
    alpha = read_probability_map(path)
    if path.suffix.lower() in JPEG_SUFFIXES:
        alpha = alpha * (alpha >= 255 * SOFT_ALPHA_RANGE[0])
    return limit_image_size(alpha)


def compute_matting_metrics(alpha_uint8: np.ndarray, target_uint8: np.ndarray) -> dict[str, float]:
    """Return the errors of an (H, W) uint8 matte. "MAD_edge" is missing if the target has no soft pixel.

    "SAD", "gradient" and "connectivity" are sums over the pixels, divided by 1000.
    """
    alpha, target = (matte / np.float32(255) for matte in (alpha_uint8, target_uint8))
    error = np.abs(alpha - target).astype(np.float64)
    metrics = {
        "MAD": error.mean(),
        "MSE": np.square(error).mean(),
        "SAD": error.sum() / 1000,
        "gradient": np.square(_compute_gradient(alpha) - _compute_gradient(target)).sum(dtype=np.float64) / 1000,
        "connectivity": _compute_connectivity_error(alpha, target) / 1000,
    }
    if (is_soft := (target > SOFT_ALPHA_RANGE[0]) & (target < SOFT_ALPHA_RANGE[1])).any():
        distance = cv2.distanceTransform((~is_soft).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        metrics["MAD_edge"] = error[distance <= EDGE_RADIUS].mean()
    return {name: float(value) for name, value in metrics.items()}


def _compute_gradient(alpha: np.ndarray) -> np.ndarray:
    """Return the gradient's magnitude, from 9x9 Gaussian derivative filters of unit L2 norm."""
    offsets = np.arange(-4, 5)
    gaussian = np.exp(-(offsets**2) / (2 * GRADIENT_SIGMA**2))
    smooth, derivative = (kernel / np.linalg.norm(kernel) for kernel in (gaussian, offsets * gaussian))
    x, y = (
        cv2.sepFilter2D(alpha, -1, *kernels, borderType=cv2.BORDER_REPLICATE)
        for kernels in ((derivative, smooth), (smooth, derivative))
    )
    return np.hypot(x, y)


def _compute_connectivity_error(alpha: np.ndarray, target: np.ndarray) -> float:
    """Compare how far each pixel's alpha exceeds the highest level at which it is in the largest common component."""
    common, levels = np.minimum(alpha, target), np.zeros(alpha.shape, np.float32)
    is_connected = np.ones(alpha.shape, bool)
    for level in CONNECTIVITY_LEVELS.astype(np.float32):
        count, labels, statistics, _ = cv2.connectedComponentsWithStats(
            (common >= level).view(np.uint8), connectivity=4
        )
        if count == 1:
            break
        is_connected &= labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
        levels[is_connected] = level
    first, second = (excess * (excess >= CONNECTIVITY_TOLERANCE) for excess in (alpha - levels, target - levels))
    return float(np.abs(first - second).sum(dtype=np.float64))
