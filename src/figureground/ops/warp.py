"""Warping by optical flow."""

from functools import lru_cache

import cv2
import numpy as np


@lru_cache(maxsize=8)
def get_pixel_grid(height: int, width: int) -> np.ndarray:
    """Return the (H, W, 2) float32 (x, y) coordinates of every pixel. The array is cached: do not modify it."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def warp_backward(maps: np.ndarray, flow: np.ndarray, border_mode: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Backward-warp `maps` by `flow`, (H, W, 2) in pixels: `output[p] = maps[p + flow[p]]`.

    Interpolation is bilinear. `border_mode` is OpenCV's.
    """
    coordinates = get_pixel_grid(*flow.shape[:2]) + flow
    return cv2.remap(maps, coordinates, None, cv2.INTER_LINEAR, borderMode=border_mode)  # type: ignore[call-overload]
