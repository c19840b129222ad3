"""Moves instances between nearby frames by optical flow on their crops."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from figureground.motion.bidirectional import compute_flow_confidence, compute_photometric_error
from figureground.motion.flow import estimate_dense_dis_flow
from figureground.ops.resize import crop_and_resize
from figureground.ops.warp import warp_backward
from figureground.segment.prompted.instances import MAP_SIZE, compute_iou, is_truncated
from figureground.segment.roi import interpolate_roi
from figureground.structures import Instance

FLOW_ERROR_SCALE = 20
"""The photometric error, in levels of 255, at which a warped value's weight is 1/e."""


class WarpedInstance(NamedTuple):
    """An instance that was moved to another frame.

    Attributes:
        instance: The instance in that frame.
        reliability: In [0, 1]. It is low after an occlusion, a cut or a flash, and for motion that the flow misses.
    """

    instance: Instance
    reliability: float


def warp_instance(instance: Instance, rgb: np.ndarray) -> WarpedInstance:
    """Move an instance from `fit_roi` to the frame `rgb`, within its ROI. The reliability is the flow's confidence."""
    image = crop_and_resize(instance.roi, rgb, MAP_SIZE)
    probability, weight = _warp_probability(instance, image)
    return WarpedInstance(
        replace(instance, probability=probability, image=image), _average_in_mask(weight, probability)
    )


def interpolate_instances(first: Instance, second: Instance, fraction: float, rgb: np.ndarray) -> WarpedInstance:
    """Estimate an instance in the frame `rgb`, which lies `fraction` of the way from `first` to `second`.

    The ROI is interpolated too, so the flow need not cover the instance's translation. The reliability is the IoU of
    the two warped masks, reduced where neither flow matches the pixels.
    """
    roi = interpolate_roi(first.roi, second.roi, fraction)
    image = crop_and_resize(roi, rgb, MAP_SIZE)
    (first_map, first_weight), (second_map, second_weight) = (_warp_probability(end, image) for end in (first, second))
    match = np.maximum(first_weight, second_weight)
    first_weight, second_weight = (
        cv2.blur(weight, (5, 5)) * share for weight, share in ((first_weight, 1 - fraction), (second_weight, fraction))
    )
    probability = (first_weight * first_map + second_weight * second_map) / (first_weight + second_weight)
    reliability = compute_iou(first_map, second_map) * min(1, _average_in_mask(match, probability) / 0.6)
    if is_truncated(probability, roi, rgb.shape):
        reliability /= 2
    instance = Instance(roi, probability, image, first.instance_id, min(first.confidence, second.confidence))
    return WarpedInstance(instance, reliability)


def _warp_probability(instance: Instance, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the instance's probability warped onto the crop `image`, and the flow's confidence."""
    assert instance.image is not None
    flow = estimate_dense_dis_flow(image, instance.image)
    error = compute_photometric_error(image, instance.image, flow)
    return warp_backward(instance.probability, flow), compute_flow_confidence(error, FLOW_ERROR_SCALE)


def _average_in_mask(values: np.ndarray, probability: np.ndarray) -> float:
    return cv2.mean(values, (probability > 0.5).view(np.uint8))[0]
