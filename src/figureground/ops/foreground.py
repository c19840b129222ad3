"""Estimates the foreground's color on soft edges, so that the old background does not tint them.

An edge pixel is a mixture, I = αF + (1 − α)B. Within a small window F and B are nearly constant while α varies, so a
regression of I on α gives both, even on a strand that is nowhere opaque. The regression runs on a sparse grid of
pixels, from coarse to fine: where a window has little evidence, the next coarser level's colors remain. Only the last
step, which shares each pixel's residual between F and B, runs at full resolution, and only on edge pixels.
"""

import math
from typing import Any

import cv2
import numpy as np

from figureground.ops.pixels import get_white_level
from figureground.structures import Box, Frame

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
# A sample's weights in the equations for F and for B, by its alpha. Purer samples depend less on an exact matte.
_FOREGROUND_WEIGHTS, _BACKGROUND_WEIGHTS = _LEVELS**2, (1 - _LEVELS) ** 8
# The weight of the coarser level's colors, on the same scale. It decays by level, as the windows gain samples.
_PRIOR_WEIGHT, _PRIOR_DECAY = 0.1, 0.03
_LEVEL_SCALE = 3
_WINDOW_SIZE = (3, 3)  # cells
_VARIANCE_RATIO = 4  # The local variance of B over that of F. A high ratio keeps B's texture out of F.


def get_cell_size(frame_shape: tuple[int, ...]) -> int:
    """Return the grid's spacing in pixels: 4 for 480p, 7 for 1080p and 14 for 48 megapixels."""
    return max(round(math.sqrt(max(frame_shape[:2])) / 6.5), 1)


def estimate_local_colors(frame: Frame, roi_alpha: np.ndarray, roi: Box) -> np.ndarray:
    """Return (6, h, w) float32: the local RGB of F, then of B, for each cell of `roi`, in the units of `frame.rgb`.

    Args:
        frame: The source, whose `rgb` may be uint16.
        roi_alpha: The uint8 matte, cropped to `roi`.
        roi: The region of the frame that the grid covers.
    """
    cell_size = get_cell_size(frame.rgb.shape)
    grid = np.s_[::cell_size, ::cell_size]
    alpha_uint8 = np.ascontiguousarray(roi_alpha[grid])
    alpha, foreground_weight, background_weight = (
        cv2.LUT(alpha_uint8, table) for table in (_LEVELS, _FOREGROUND_WEIGHTS, _BACKGROUND_WEIGHTS)
    )
    if frame.alpha is not None:  # The color of a transparent source pixel is arbitrary.
        background_weight = background_weight * _BACKGROUND_WEIGHTS[255 - roi.crop(frame.alpha)[grid]]
    colors = np.moveaxis(roi.crop(frame.rgb)[grid], 2, 0).astype(np.float32, order="C")
    terms = (*colors, alpha, 1 - alpha)
    moments = [weight * term for weight in (foreground_weight, background_weight) for term in terms]
    return _solve_colors(moments, get_white_level(frame.rgb), _PRIOR_WEIGHT)


def estimate_foreground(observed: Any, alpha: Any, local_colors: Any) -> Any:
    """Return unclipped F for channel-first arrays or tensors, with `alpha` in [0, 1]. At 1, F is `observed`."""
    foreground, background, transparency = local_colors[:3], local_colors[3:], 1 - alpha
    gain = alpha / (alpha * alpha + _VARIANCE_RATIO * transparency * transparency)
    return foreground + gain * (observed - alpha * foreground - transparency * background)


def _solve_colors(moments: list[np.ndarray], white_level: int, prior_weight: float) -> np.ndarray:
    """Return (6, h, w) F and B from ten (h, w) planes: R, G, B, α and 1 − α, times F's weight and then times B's."""
    height, width = moments[0].shape
    windowed = np.empty((len(moments), height, width), np.float32)
    for plane, output in zip(moments, windowed, strict=True):
        cv2.blur(plane, _WINDOW_SIZE, output)
    colors = np.empty((6, height, width), np.float32)
    if max(height, width) <= _LEVEL_SCALE:
        totals = windowed.reshape(2, 5, -1).sum(axis=(0, 2))
        colors[:] = np.tile(totals[:3] / max(totals[3:].sum(), 1e-12), 2)[:, None, None]
    else:
        # The window equals the scale, so sampling the windowed planes averages every cell.
        coarse_size = (math.ceil(width / _LEVEL_SCALE), math.ceil(height / _LEVEL_SCALE))
        coarse_moments = [cv2.resize(plane, coarse_size) for plane in windowed]
        coarse_colors = _solve_colors(coarse_moments, white_level, prior_weight * _PRIOR_DECAY)
        for plane, output in zip(coarse_colors, colors, strict=True):
            cv2.resize(plane, (width, height), output)
    # Cramer's rule for [[a, b], [c, d]] @ [F, B] = [u, v].
    u, (a, b), v, (c, d) = windowed[:3], windowed[3:5], windowed[5:8], windowed[8:]
    u += prior_weight * colors[:3]
    v += prior_weight * colors[3:]
    a += prior_weight
    d += prior_weight
    determinant = a * d - b * c
    np.subtract(d / determinant * u, b / determinant * v, out=colors[:3])
    np.subtract(a / determinant * v, c / determinant * u, out=colors[3:])
    return colors.clip(0, white_level, out=colors)
