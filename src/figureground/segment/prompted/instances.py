"""Operations on prompted instances. Their ROIs fit their masks, and None stands for an absent instance."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from figureground.ops.resize import crop_and_resize, resize_image
from figureground.segment.roi import WIDE_ROI_MARGIN, expand_with_margin
from figureground.structures import Box, Instance, Point

MAP_SIZE = 256
"""The width and height of an instance's probability map and of its crop."""


def create_empty_instance(instance_id: int) -> Instance:
    """Return an instance that covers no pixel."""
    return Instance(Box(0, 0, 1, 1), np.zeros((1, 1), np.float32), instance_id=instance_id, confidence=0.0)


def create_mask_instance(mask: np.ndarray, instance_id: int) -> Instance:
    """Return the instance of an (H, W) bool `mask`, at the mask's resolution."""
    if (box := Box.from_mask(mask)) is None:
        return create_empty_instance(instance_id)
    roi = expand_with_margin(np.array(box), mask.shape, WIDE_ROI_MARGIN)
    return Instance(roi, roi.crop(mask).astype(np.float32), instance_id=instance_id)


def compute_bounds(instance: Instance) -> np.ndarray | None:
    """Return the mask's (left, top, right, bottom) in frame pixels; None if the mask is empty."""
    if (box := Box.from_mask(instance.probability > 0.5)) is None:
        return None
    roi, (height, width) = instance.roi, instance.probability.shape
    return np.multiply(box, (roi.width / width, roi.height / height) * 2) + roi[:2] * 2


def resample_map(values: np.ndarray, source: Box, target: Box, size: tuple[int, int], fill: float = 0) -> np.ndarray:
    """Resample (h, w) float32 `values`, over `source`, to a map of `size` (width, height) over `target`."""
    reduced_width = min(values.shape[1], max(1, round(1.5 * size[0] * source.width / target.width)))
    reduced_height = min(values.shape[0], max(1, round(1.5 * size[1] * source.height / target.height)))
    values = resize_image(values, reduced_width, reduced_height)
    scale = np.divide(values.shape[::-1], (source.width, source.height))
    step = scale * (target.width, target.height) / size
    offset = scale * np.subtract(target[:2], source[:2]) + (step - 1) / 2
    matrix, flags = np.column_stack([np.diag(step), offset]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    resampled = cv2.warpAffine(values, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    x, y = (offset[axis] + step[axis] * np.arange(size[axis]) + 0.5 for axis in range(2))
    resampled[(y < 0) | (y > values.shape[0])] = fill
    resampled[:, (x < 0) | (x > values.shape[1])] = fill
    return resampled


def resample_instance(instance: Instance, roi: Box, size: int = MAP_SIZE) -> np.ndarray:
    """Return the instance's (size, size) probability over `roi`."""
    return resample_map(instance.probability, instance.roi, roi, (size, size))


def fit_roi(instance: Instance, rgb: np.ndarray) -> Instance | None:
    """Return the instance on an ROI that fits its mask, with the crop of `rgb`; None if the mask is empty."""
    if (bounds := compute_bounds(instance)) is None:
        return None
    roi = expand_with_margin(bounds, rgb.shape, WIDE_ROI_MARGIN)
    probability = resample_instance(instance, roi)
    if probability.max() <= 0.5:
        return None
    return replace(instance, roi=roi, probability=probability, image=crop_and_resize(roi, rgb, MAP_SIZE))


def render_mask(instance: Instance, frame_shape: tuple[int, ...], threshold: float = 0.5) -> np.ndarray:
    """Return the instance's (H, W) bool mask."""
    mask, roi = np.zeros(frame_shape[:2], bool), instance.roi
    roi.crop(mask)[:] = resize_image(instance.probability, roi.width, roi.height) > threshold
    return mask


def contains_point(instance: Instance, point: Point) -> bool:
    """Return whether the mask covers `point`, in frame pixels."""
    roi, shape = instance.roi, np.array(instance.probability.shape)
    position = np.array([(point[1] - roi.top) / roi.height, (point[0] - roi.left) / roi.width])
    if position.min() < 0 or position.max() > 1:
        return False
    return bool(instance.probability[tuple(np.minimum(position * shape, shape - 1).astype(int))] > 0.5)


def compute_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the intersection over union of two probability maps' masks; 0 if both are empty."""
    first, second = first > 0.5, second > 0.5
    return int(np.count_nonzero(first & second)) / max(1, int(np.count_nonzero(first | second)))


def is_truncated(probability: np.ndarray, roi: Box, frame_shape: tuple[int, ...]) -> bool:
    """Return whether the mask of `probability`, which covers `roi`, touches a side that is inside the frame."""
    sides = probability[:, 0], probability[0], probability[:, -1], probability[-1]
    limits = Box.from_shape(frame_shape)
    return any(edge != limit and side.max() > 0.5 for side, edge, limit in zip(sides, roi, limits, strict=True))


def resolve_overlaps(instances: Sequence[Instance]) -> list[Instance]:
    """Remove from each instance the pixels where another instance has a higher probability."""
    resolved = []
    for instance in instances:
        probability = instance.probability
        for other in instances:
            if other is not instance and _boxes_intersect(instance.roi, other.roi):
                rival = resample_map(other.probability, other.roi, instance.roi, probability.shape[::-1])
                probability = np.where(rival > instance.probability, np.minimum(probability, 1 - rival), probability)
        resolved.append(replace(instance, probability=probability))
    return resolved


def _boxes_intersect(first: Box, second: Box) -> bool:
    return (
        first.left < second.right
        and second.left < first.right
        and first.top < second.bottom
        and second.top < first.bottom
    )
