"""The confidence of a mask: an estimate of its IoU with the true mask."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from figureground.structures import Instance

MIN_CONFIDENCE = 0.001
"""A confidence of 0 is reserved for an empty mask."""


def compute_expected_iou(probability: np.ndarray) -> float:
    """Return the IoU to expect of a map's mask if each pixel is foreground with its `probability`."""
    mask = probability > 0.5
    intersection = float((probability * mask).sum())
    return min(1.0, intersection / max(np.count_nonzero(mask) + float(probability.sum()) - intersection, 1e-6))


def apply_coarse_confidence(instances: Iterable[Instance], coarse_map: np.ndarray) -> tuple[Instance, ...]:
    """Give refined instances the confidence of `coarse_map`. It shows the rival subjects that a crop hides."""
    confidence = compute_expected_iou(coarse_map)
    return tuple(replace(instance, confidence=confidence) for instance in instances)


def estimate_confidence(instance: Instance) -> float:
    """Return the final confidence of a non-empty instance: that of its selection, times that of its outline."""
    return max(MIN_CONFIDENCE, instance.confidence * compute_expected_iou(instance.probability))
