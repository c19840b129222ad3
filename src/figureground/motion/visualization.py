"""Optical flow visualization with the Middlebury color wheel (Baker et al., 2011)."""

from functools import cache

import cv2
import numpy as np

# Red, yellow, green, cyan, blue, magenta, red. The spacing of their indices on the wheel is perceptual.
_ANCHOR_COLORS = ((255, 0, 0), (255, 255, 0), (0, 255, 0), (0, 255, 255), (0, 0, 255), (255, 0, 255), (255, 0, 0))
_ANCHOR_INDICES = (0, 15, 21, 25, 36, 49, 55)
_ANGLE_BIN_COUNT = 720


def visualize_flow(flow: np.ndarray, min_full_scale_speed: float = 2.0) -> np.ndarray:
    """Encode direction as hue and speed as saturation: white is zero flow, and red is flow to the right.

    Args:
        flow: (h, w, 2) float32 in pixels, x right and y down.
        min_full_scale_speed: The lowest speed, in pixels, that can map to full saturation. It keeps the noise of a
            static scene from being amplified.

    Returns:
        (h, w, 3) uint8 RGB.
    """
    speed, angle = cv2.cartToPolar(flow[..., 0], flow[..., 1])
    saturation = speed / max(float(speed.max()), min_full_scale_speed)
    angle_bins = (angle * (_ANGLE_BIN_COUNT / (2 * np.pi))).astype(np.intp)
    inverted_colors = _get_inverted_color_wheel().take(angle_bins, axis=0, mode="clip")
    return (255.5 - saturation[..., None] * inverted_colors).astype(np.uint8)


@cache
def _get_inverted_color_wheel() -> np.ndarray:
    """Return 255 minus the RGB color of each angle bin, as (_ANGLE_BIN_COUNT, 3) float32."""
    indices = np.linspace(0, _ANCHOR_INDICES[-1] - 1, _ANGLE_BIN_COUNT)
    channels = [np.interp(indices, _ANCHOR_INDICES, channel) for channel in zip(*_ANCHOR_COLORS, strict=True)]
    return (255 - np.stack(channels, axis=1)).astype(np.float32)
