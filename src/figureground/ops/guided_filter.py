"""A guided filter that restores edge detail to an upsampled alpha matte.

It is applied only to the residual between the frame and the network's low-resolution input, so it adds no blur.
"""

from typing import NamedTuple

import cv2
import numpy as np

WINDOW_SIZE = (3, 3)
REGULARIZATION = 400.0
"""The filter's epsilon, in squared gray levels."""
EDGE_ALPHA_RANGE = (-100, 355)
"""Only pixels whose unclipped alpha is in this range are changed; 0 is transparent and 255 opaque."""
MAX_CORRECTION = 300
"""The largest change to a pixel's alpha."""
_REMAP_ROW_LENGTH = 1024  # cv2.remap accepts at most 32,767 columns.


class GuidedFilterCoefficients(NamedTuple):
    """The local linear model of alpha as a function of color.

    Attributes:
        slope: (h, w, 3) float32 change of alpha per gray level of each channel.
        guide: (h, w, 3) float32 low-resolution image.
    """

    slope: np.ndarray
    guide: np.ndarray


def fit_guided_filter(alpha: np.ndarray, image: np.ndarray) -> GuidedFilterCoefficients:
    """Fit (h, w) float32 `alpha` to the (h, w, 3) uint8 `image` from which it was predicted."""
    guide, target = image.astype(np.float32), cv2.merge([alpha] * 3)
    mean = cv2.blur(guide, WINDOW_SIZE)
    covariance = cv2.blur(guide * target, WINDOW_SIZE) - mean * cv2.blur(target, WINDOW_SIZE)
    variance = cv2.transform(cv2.blur(guide * guide, WINDOW_SIZE) - mean * mean, np.ones((3, 3)))
    return GuidedFilterCoefficients(covariance / (variance + REGULARIZATION), guide)


def apply_guided_filter(alpha: np.ndarray, rgb: np.ndarray, coefficients: GuidedFilterCoefficients) -> None:
    """Correct the edge pixels of upsampled (H, W) int16 `alpha` in place, guided by (H, W, 3) uint8 `rgb`."""
    if (edge_points := cv2.findNonZero(cv2.inRange(alpha, *EDGE_ALPHA_RANGE))) is None:  # type: ignore[call-overload]
        return
    x, y = np.asarray(edge_points, np.int32).reshape(-1, 2).T
    scale = np.divide(coefficients.slope.shape[1::-1], alpha.shape[::-1], dtype=np.float32)
    coordinates = (edge_points.reshape(-1, 2).astype(np.float32) + 0.5) * scale - 0.5
    coordinates = np.resize(coordinates, (-(-len(x) // _REMAP_ROW_LENGTH), _REMAP_ROW_LENGTH, 2))
    slope, guide = (
        cv2.remap(maps, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).reshape(-1, 3)[: len(x)]  # type: ignore[call-overload]
        for maps in coefficients
    )
    correction = np.einsum("nc,nc->n", slope, rgb[y, x] - guide)
    alpha[y, x] += correction.clip(-MAX_CORRECTION, MAX_CORRECTION).astype(np.int16)
