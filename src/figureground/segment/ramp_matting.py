"""Matting without a network, for video in which speed matters more than hair."""

import cv2
import numpy as np

from figureground.ops.guided_filter import apply_guided_filter, fit_guided_filter
from figureground.ops.logit import compute_logit
from figureground.ops.resize import resize_image
from figureground.structures import Frame, Instance

RAMP_HALF_WIDTH = 2.0
"""Alpha rises from 0 to 255 within this many logits on each side of the threshold."""
MAX_EDGE_WIDTH = 4.0
"""The maximum width of a soft edge, in pixels of the probability map."""
GUIDED_FILTER_MIN_SCALE = 2.0
"""The guided filter is applied to a map that is upsampled by more than this factor."""


class LogitRampMatting:
    """Maps the logit linearly to alpha around the threshold, and upsamples it with a guided filter."""

    def estimate_alpha(self, frame: Frame, instance: Instance, threshold: float) -> np.ndarray:
        roi, threshold_logit = instance.roi, float(compute_logit(threshold))
        logit = compute_logit(instance.probability) - threshold_logit
        # The ramp narrows at extreme thresholds, so that confident pixels stay fully transparent or fully opaque.
        max_half_width = min(RAMP_HALF_WIDTH, max(9 - abs(threshold_logit), 0.01))
        # It also narrows where the gradient is small, so that an uncertain region does not become semi-transparent.
        gradient = cv2.morphologyEx(logit, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        ramp = logit / (MAX_EDGE_WIDTH / 4 * gradient).clip(0.01, max_half_width)
        # Clipping to [0, 255] only after upsampling preserves the edge's subpixel position.
        coarse_alpha = ramp.clip(-2, 2) * 127.5 + 128
        upsampled = resize_image(coarse_alpha.astype(np.int16), roi.width, roi.height)
        if instance.image is not None and max(roi.width, roi.height) > GUIDED_FILTER_MIN_SCALE * len(coarse_alpha):
            apply_guided_filter(upsampled, roi.crop(frame.rgb), fit_guided_filter(coarse_alpha, instance.image))
        alpha = np.zeros(frame.rgb.shape[:2], np.uint8)
        roi.crop(alpha)[:] = upsampled.clip(0, 255, out=upsampled)
        return alpha
