"""Bidirectional optical flow between consecutive frames, its confidence, and shot cut detection."""

from typing import NamedTuple

import cv2
import numpy as np

from figureground.motion.flow import FlowEstimator
from figureground.ops.resize import resize_flow, resize_image
from figureground.ops.warp import warp_backward

DEFAULT_ERROR_SCALE = 24
"""The photometric error, in levels of 255, at which a flow vector's confidence is 1/e."""


class FlowField(NamedTuple):
    """A frame's (H, W, 2) float32 flow to an adjacent frame, in pixels, and its (H, W) confidence in (0, 1]."""

    flow: np.ndarray
    confidence: np.ndarray


class BidirectionalFlow(NamedTuple):
    """The flow from the first frame to the second (`forward`), and from the second to the first (`backward`)."""

    forward: FlowField | None
    backward: FlowField


def estimate_bidirectional_flow(
    first: np.ndarray, second: np.ndarray, estimate_flow: FlowEstimator, size: int, needs_forward: bool = True
) -> BidirectionalFlow | None:
    """Return the (size, size, 2) flows between two square uint8 RGB images; None if a shot cut separates them.

    Without `needs_forward`, the forward flow is None unless the detection of a cut needed it.
    """
    small_first, small_second = (resize_image(image, size, size) for image in (first, second))
    backward = resize_flow(estimate_flow(second, first), size, size)
    backward_error = compute_photometric_error(small_second, small_first, backward)
    backward_field = FlowField(backward, compute_flow_confidence(backward_error))
    # A cut has both a high photometric error and a low forward-backward consistency.
    contrast = 4 + np.mean([cv2.meanStdDev(image)[1] for image in (small_first, small_second)])
    excess_error = backward_error.mean() / contrast - 0.12
    if excess_error <= 0 and not needs_forward:
        return BidirectionalFlow(None, backward_field)
    forward = resize_flow(estimate_flow(first, second), size, size)
    if excess_error > 0:
        is_consistent = np.hypot(*cv2.split(backward + warp_backward(forward, backward))) < 0.01 * size
        if excess_error > 0.7 * np.mean(is_consistent):
            return None
    forward_error = compute_photometric_error(small_first, small_second, forward)
    return BidirectionalFlow(FlowField(forward, compute_flow_confidence(forward_error)), backward_field)


def compute_photometric_error(source: np.ndarray, target: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return `|source[p] - target[p + flow[p]]|`, averaged over RGB, as (H, W) float32 in levels of 255."""
    difference = cv2.subtract(source, warp_backward(target, flow), dtype=cv2.CV_32F)
    # Blurring the signed difference cancels zero-mean noise.
    return cv2.transform(np.abs(cv2.blur(difference, (3, 3))), np.full((1, 3), 1 / 3))


def compute_flow_confidence(photometric_error: np.ndarray, error_scale: float = DEFAULT_ERROR_SCALE) -> np.ndarray:
    """Map `photometric_error` to a weight in [exp(-4), 1]. It is never 0, so a weighted mean is always defined."""
    return np.exp(-(np.minimum(photometric_error / error_scale, 2) ** 2))
