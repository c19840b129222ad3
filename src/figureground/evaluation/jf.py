"""The DAVIS metrics: region similarity J and boundary accuracy F (Perazzi et al., CVPR 2016)."""

import math
from functools import cache
from itertools import pairwise

import cv2
import numpy as np


def compute_jaccard(mask: np.ndarray, target: np.ndarray) -> float:
    """Return the intersection over union of two (H, W) bool masks, or 1 if both are empty."""
    union = np.count_nonzero(mask | target)
    return np.count_nonzero(mask & target) / union if union else 1.0


def compute_boundary_f(mask: np.ndarray, target: np.ndarray) -> float:
    """Return the boundary F-score of two (H, W) bool masks, with a tolerance of 0.8% of the image diagonal."""
    radius = math.ceil(0.008 * math.hypot(*target.shape))
    left, top, width, height = cv2.boundingRect((mask | target).view(np.uint8))
    # With a margin of one pixel, the crop's edge is either background or the image border.
    crop = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    mask_boundary, target_boundary = _extract_boundary(mask[crop], radius), _extract_boundary(target[crop], radius)
    mask_points, target_points = np.flatnonzero(mask_boundary), np.flatnonzero(target_boundary)
    if not mask_points.size or not target_points.size:
        return float(mask_points.size == target_points.size)
    precision = _compute_matched_fraction(mask_points, target_boundary, radius)
    recall = _compute_matched_fraction(target_points, mask_boundary, radius)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _extract_boundary(mask: np.ndarray, margin: int) -> np.ndarray:
    """Mark the pixels that differ from their right, lower or lower-right neighbor, padded by `margin` zeros."""
    padded = np.zeros((mask.shape[0] + 2 * margin, mask.shape[1] + 2 * margin), bool)
    edge = padded[margin:-margin, margin:-margin]
    np.not_equal(mask[:, :-1], mask[:, 1:], out=edge[:, :-1])
    edge[:-1] |= mask[:-1] != mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return padded


@cache
def _compute_ring_offsets(radius: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the (dy, dx) offsets within `radius`, in concentric rings from the center outward."""
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    distance = np.hypot(dy, dx)
    limits = [-1, *(limit for limit in (1.5, 4, *range(8, radius, 4)) if limit < radius), radius]
    rings = [(distance > inner) & (distance <= outer) for inner, outer in pairwise(limits)]
    return [(dy[ring], dx[ring]) for ring in rings]


def _compute_matched_fraction(points: np.ndarray, boundary: np.ndarray, radius: int) -> float:
    """Return the fraction of `points` (flat indices) that have a `boundary` pixel within `radius`.

    Most points match in the first ring, so this reads far fewer pixels than a dilation would.
    """
    flat_boundary, unmatched = boundary.ravel(), points
    for dy, dx in _compute_ring_offsets(radius):
        offsets = (dy * boundary.shape[1] + dx)[:, None]
        # Batching bounds the memory use on noisy masks.
        batches = np.array_split(unmatched, unmatched.size * offsets.size // 2**20 + 1)
        unmatched = np.concatenate([batch[~flat_boundary.take(offsets + batch).any(axis=0)] for batch in batches])
    return 1 - unmatched.size / points.size
