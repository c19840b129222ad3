"""Draws hair, fur and wires along a silhouette, with exact alpha."""

from typing import NamedTuple

import cv2
import numpy as np

from figureground.training.augmentation import Rng

SUPERSAMPLING = 2
VERTEX_COUNT = 14
_FRACTIONAL_BITS = 3


class StrandStyle(NamedTuple):
    """The ranges from which one subject's strands are drawn. Lengths are in pixels.

    Attributes:
        lock_count: The number of locks. The strands of a lock have nearby roots and similar paths.
        strand_count: The number of strands per lock.
        length: The length of the longest lock.
        lean: The angle in radians by which a lock turns from the outward normal toward the ground.
        curl: The standard deviation of the turn at each vertex, in radians.
        thickness: The strand width in supersampled pixels.
    """

    lock_count: tuple[float, float]
    strand_count: tuple[float, float]
    length: tuple[float, float]
    lean: tuple[float, float]
    curl: tuple[float, float]
    thickness: tuple[float, float] = (1, 2.2)


HAIR = (
    StrandStyle((60, 220), (8, 30), (40, 130), (0.9, 1.4), (0.02, 0.12)),
    StrandStyle((6, 70), (10, 70), (70, 280), (0.6, 1.5), (0.02, 0.25)),
    StrandStyle((15, 200), (1, 3), (40, 170), (0.3, 1.3), (0.08, 0.4), (1, 1.4)),
)
"""The hairline, loose locks, and flyaway strands."""
FUR = (
    StrandStyle((350, 900), (4, 12), (14, 55), (0.2, 1.2), (0.02, 0.15)),
    StrandStyle((5, 120), (1, 4), (30, 110), (0, 0.9), (0.02, 0.1)),
)
"""The coat, and whiskers."""
WIRES = (StrandStyle((2, 16), (1, 1.4), (60, 300), (0, 1.2), (0.002, 0.1), (3, 16)),)


def draw_strands(mask: np.ndarray, root_region: np.ndarray, style: StrandStyle, rng: Rng) -> np.ndarray:
    """Return (H, W, 2) uint8 coverage and premultiplied brightness of strands that leave the boundary of `mask`.

    Args:
        mask: (H, W) uint8 silhouette.
        root_region: (H, W) bool: the part of the boundary that has strands.
        style: The kind of strands.
        rng: The source of randomness.
    """
    height, width = mask.shape
    canvas = np.zeros((height * SUPERSAMPLING, width * SUPERSAMPLING, 2), np.uint8)
    smooth_mask = cv2.GaussianBlur(mask[::4, ::4].astype(np.float32), (0, 0), 2.5)
    rows, columns = np.nonzero((np.abs(smooth_mask - 135) < 30) & root_region[::4, ::4])
    if len(rows) and min(smooth_mask.shape) > 1:
        lock_count, strand_count, length, lean, curl, thickness = (np.exp(rng.uniform(*np.log1p(r))) - 1 for r in style)
        indices = rng.integers(len(rows), size=round(lock_count))
        rows, columns = rows[indices], columns[indices]
        gradient_y, gradient_x = np.gradient(smooth_mask)
        normals = np.angle(-gradient_x[rows, columns] - 1j * gradient_y[rows, columns])
        lengths = length * rng.uniform(0.25, 1, len(rows))
        roots = 4 * (columns + 1j * rows) - np.exp(1j * normals) * rng.uniform(2, 14, len(rows))
        angles = normals + np.sign(np.cos(normals) + rng.normal(0, 0.2, len(rows))) * rng.normal(lean, 0.2, len(rows))
        for paths in _sample_paths(roots, angles, lengths, round(strand_count), curl, rng):
            vertices = (np.stack([paths.real, paths.imag], -1) * (SUPERSAMPLING << _FRACTIONAL_BITS)).astype(np.int32)
            color = (255, int(rng.integers(256)))
            cv2.polylines(canvas, vertices, False, color, round(thickness), cv2.LINE_8, _FRACTIONAL_BITS)  # type: ignore[call-overload]
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)


def _sample_paths(
    roots: np.ndarray, angles: np.ndarray, lengths: np.ndarray, strand_count: int, curl: float, rng: Rng
) -> np.ndarray:
    """Return (strand_count, locks, VERTEX_COUNT) complex vertices x + iy, from each lock's root, angle and length."""
    shape = (strand_count, len(roots), 1)
    turns = rng.normal(0, curl, (len(roots), 1)) + rng.normal(0, curl, (len(roots), VERTEX_COUNT))
    turns = turns + rng.normal(0, 0.4 * curl, shape)
    directions = angles[:, None] + rng.normal(0, rng.uniform(0.03, 0.2), shape) + turns.cumsum(-1)
    steps = np.exp(1j * directions) * lengths[:, None] * rng.uniform(0.4, 1, shape) / VERTEX_COUNT
    offsets = rng.uniform(1, 8) * (rng.normal(size=shape) + 1j * rng.normal(size=shape))
    return roots[:, None] + offsets + steps.cumsum(-1)
