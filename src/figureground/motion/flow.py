"""The optical flow interface, and its DIS implementation."""

from collections.abc import Callable

import cv2
import numpy as np

FlowEstimator = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps two (H, W, 3) uint8 images to the (H, W, 2) float32 flow from the first to the second, x right and y down."""


def estimate_dis_flow(source: np.ndarray, target: np.ndarray, stride: int = 4) -> np.ndarray:
    """Run OpenCV's dense inverse search (DIS) at half resolution, with 8-pixel patches `stride` pixels apart."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    estimator.setPatchStride(stride)
    return estimator.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target)), None)  # type: ignore[call-overload]


def estimate_dense_dis_flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Run DIS at full resolution, which follows a subject's outline more closely."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    return estimator.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target)), None)  # type: ignore[call-overload]
