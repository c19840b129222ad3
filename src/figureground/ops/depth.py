"""Normalization of a depth map in any units, of either polarity and with holes, to DRLF's input."""

import cv2
import numpy as np

from figureground.ops.resize import resize_image
from figureground.structures import DepthMap

_QUANTILES = np.linspace(0.002, 0.998, 33)
_OVERSAMPLING = 3


def normalize_depth(depth: DepthMap, foreground: np.ndarray) -> np.ndarray | None:
    """Return (S, S) float32 in [0, 1] with near = 1, or None if `depth` is constant or has no measurement.

    Args:
        depth: The result is invariant to its offset and scale, and also to its sign if `depth.near` is "auto".
        foreground: (S, S) float32 foreground probability, or zeros. It sets the size, and helps infer the polarity.
    """
    size = len(foreground)
    height, width = (min(length, _OVERSAMPLING * size) for length in depth.values.shape)
    values = cv2.resize(depth.values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    is_valid = np.isfinite(values)
    if (equalized := _equalize_values(values[is_valid])) is None:
        return None
    normalized = np.zeros(values.shape, np.float32)
    normalized[is_valid] = equalized
    weight = resize_image(is_valid.astype(np.float32), size, size)
    normalized = _fill_holes(resize_image(normalized, size, size), weight).clip(0, 1)
    bright_is_near = _infer_depth_polarity(normalized, foreground) if depth.near == "auto" else depth.near == "bright"
    return normalized if bright_is_near else 1 - normalized


def compute_boundary_contrast(depth: np.ndarray, foreground: np.ndarray) -> float:
    """Return the mean of (S, S) `depth` just inside the boundary of `foreground` minus that just outside; 0 if none."""
    boundary = foreground - cv2.blur(foreground, (len(foreground) // 16 * 2 + 1,) * 2)
    return float(2 * (boundary * (depth - depth.mean())).mean() / (np.abs(boundary).mean() + 2e-3))


def _equalize_values(values: np.ndarray) -> np.ndarray | None:
    """Map `values` to [0, 1], compressing wide gaps between quantiles so that far outliers keep the rest distinct."""
    sorted_values = np.sort(values).astype(np.float64)
    if not sorted_values.size or sorted_values[0] == sorted_values[-1]:
        return None
    knots = np.interp(_QUANTILES * (len(sorted_values) - 1), np.arange(len(sorted_values)), sorted_values)
    if knots[0] == knots[-1]:
        knots = sorted_values[[0, -1]]
    gaps = np.diff(knots)
    if other_gaps_sum := np.sort(gaps)[:-1].sum():  # Some sensors encode "out of range" as a very large value.
        gaps = np.minimum(gaps, 100 * other_gaps_sum)
    levels = np.cumsum([0, *gaps**0.7])
    return np.interp(values, knots, levels / levels[-1])


def _fill_holes(weighted_sum: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return `weighted_sum / weight`. Where `weight` is 0, fill recursively from half the resolution."""
    if weight.all():
        return weighted_sum / weight
    size = len(weighted_sum)
    coarse = _fill_holes(*(resize_image(maps, size // 2, size // 2) for maps in (weighted_sum, weight)))
    return np.divide(weighted_sum, weight, out=resize_image(coarse, size, size), where=weight > 0)


def _infer_depth_polarity(depth: np.ndarray, foreground: np.ndarray) -> bool:
    """Return whether larger values are nearer. Every cue is odd in `depth`, so its inverse gets the opposite answer."""
    border = len(depth) // 8
    ground_cue = depth[-border:].mean() - depth[:border].mean()
    center_cue = depth[border:-border, border:-border].mean() - depth.mean()
    skew_cue = depth.mean() - np.median(depth)
    return bool(6 * compute_boundary_contrast(depth, foreground) + ground_cue + 3 * center_cue + skew_cue >= 0)
