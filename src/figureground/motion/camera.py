"""Camera motion compensation, and the encoding of flow as a network input."""

import cv2
import numpy as np

from figureground.motion.visualization import visualize_flow
from figureground.ops.warp import get_pixel_grid

HOMOGRAPHY_GRID_SIZE = 20
"""The homography is fitted to a grid with about this many flow vectors along each axis."""
NOISE_FLOOR = 0.002
"""The minimum speed by which flow is normalized, as a fraction of the frame size, so that noise is not amplified."""


def subtract_camera_motion(flow: np.ndarray) -> np.ndarray:
    """Subtract the dominant homography from an (H, W, 2) float32 `flow`; the median vector if the fit fails."""
    grid = get_pixel_grid(*flow.shape[:2])
    step = max(1, len(flow) // HOMOGRAPHY_GRID_SIZE)
    points, vectors = (values[step // 2 :: step, step // 2 :: step].reshape(-1, 2) for values in (grid, flow))
    homography, _ = cv2.findHomography(points, points + vectors, cv2.LMEDS, maxIters=50)
    if homography is None:
        return flow - np.median(vectors, axis=0)
    return grid + flow - cv2.perspectiveTransform(grid, homography)


def encode_flow_input(forward: np.ndarray | None, backward: np.ndarray | None, encoding: str) -> np.ndarray:
    """Return a frame's (C, H, W) float32 flow input. A flow that is None is replaced by the negation of the other.

    Args:
        forward: (H, W, 2) flow to the next frame; None for the last frame of a shot.
        backward: (H, W, 2) flow to the previous frame; None for the first frame of a shot.
        encoding: The configuration's `flow_input`: "picture" (C = 3) or "residual" (C = 6).
    """
    if forward is None:
        assert backward is not None
        forward = -backward
    if backward is None:
        backward = -forward
    if encoding == "picture":
        return visualize_flow(forward).transpose(2, 0, 1) / np.float32(64) - 2
    return np.concatenate([_normalize_flow(subtract_camera_motion(flow)) for flow in (forward, -backward)])


def _normalize_flow(flow: np.ndarray) -> np.ndarray:
    """Return (3, H, W) x, y and speed. Speed is on a log scale, relative to the frame's 97th percentile."""
    x, y = cv2.split(flow)
    speed = np.sqrt(x * x + y * y)  # The rounding of cv2.magnitude is not deterministic.
    reference_speed = np.quantile(speed[::4, ::4], 0.97) / 2 + NOISE_FLOOR * len(flow)
    log_speed = np.log1p(np.minimum(speed / reference_speed, 20))
    scale = log_speed / (speed + 1e-6)
    return np.stack([x * scale, y * scale, log_speed]).astype(np.float32)
