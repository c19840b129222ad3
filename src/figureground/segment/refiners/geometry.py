"""Refinement with metric depth: objects are separated from the table or floor that supports them."""

import cv2
import numpy as np

from figureground.ops.plane import fit_dominant_plane
from figureground.ops.resize import resize_image
from figureground.structures import DepthMap

MIN_INLIER_FRACTION = 0.35
"""A support plane holds at least this fraction of the measured pixels."""
MIN_SLOPE = 0.4
"""A plane with a smaller `PlaneFit.slope` faces the camera, as a wall does, and supports nothing."""
MIN_HEIGHT = 0.012
"""The height at which a pixel is as likely to be an object as the plane, relative to the camera's height."""
MIN_PLANE_CONTACT = 0.4
"""At least this fraction of the measured pixels around an object is on the plane."""
MIN_BORDER_CONTACT = 0.7
"""The same near the top or a side of the frame, which walls and people who are cut off also reach."""
MIN_AGREEMENT = 0.6
"""The objects must hold this fraction of the prior's subject. Otherwise the subject is elsewhere, or is the table."""
MIN_TABLETOP_COVERAGE = 0.97
"""If the plane and its objects hold this fraction of the measured pixels, all of the objects are the subject."""

_MAX_SIZE = 640
_RING_RADIUS = 8
_BORDER_FRACTION = 0.08  # Registration leaves a strip without measurements along the frame's sides.
_MIN_AREA_FRACTION = 5e-4
_MAX_LOGIT = 8.0
_OBJECT_SHIFT = 12.0
_MISSED_SHIFT = 16.0
_PLANE_SHIFT = 5.0  # Below _MAX_LOGIT, so that a thin object stays if the prior is confident.
_TABLETOP_PLANE_SHIFT = 9.0
_EDGE_KERNEL = np.ones((15, 15), np.uint8)
_EDGE_ERROR_RANGE = (0.8, 1.4)  # pixels; the weight of the depth edges falls from 1 to 0 over this range
_DARK_LEVEL = 24  # An image whose 99th percentile is below this has too little signal for stage 1.


def apply_support_plane(logit: np.ndarray, rgb: np.ndarray, depth: DepthMap, selects_objects: bool) -> np.ndarray:
    """Return the (H, W) float32 `logit`, corrected by height if its subject stands on a plane.

    Args:
        logit: The prior. It is returned unchanged if `depth` is not metric or has no support plane.
        rgb: The frame, at any resolution.
        depth: The frame's depth map.
        selects_objects: Also add the objects and parts that the prior misses. Without it, only the outline moves.
    """
    if (heights := _compute_heights(depth)) is None:
        return logit
    is_measured = np.isfinite(heights)
    is_plane = np.abs(heights) <= 1
    is_subject = (resize_image(logit, *heights.shape[::-1]) > 0) & is_measured
    labels, is_object = _label_objects(heights)
    subject_areas, areas = (
        np.bincount(part.ravel(), minlength=len(is_object)) for part in (labels[is_subject], labels)
    )
    is_dark = selects_objects and np.percentile(rgb[::8, ::8].max(2), 99) < _DARK_LEVEL
    agrees = subject_areas[is_object].sum() >= MIN_AGREEMENT * subject_areas.sum()
    if not is_object.any() or not (agrees or is_dark):
        return logit
    is_tabletop = is_plane.sum() + areas[is_object].sum() >= MIN_TABLETOP_COVERAGE * is_measured.sum()
    is_selected = is_object & ((is_tabletop and selects_objects) or is_dark or subject_areas > areas / 2)
    object_mask = is_selected[labels]
    if is_dark:
        closed_mask = cv2.morphologyEx(object_mask.view(np.uint8), cv2.MORPH_CLOSE, _EDGE_KERNEL) > 0
        return _resize_logit(np.where(object_mask | (closed_mask & ~is_measured), _MAX_LOGIT, -_MAX_LOGIT), logit.shape)
    # A depth edge may be several pixels off. So only a region that is wider than that error overrides the prior.
    missed_mask = object_mask & ~is_subject
    wide_mask = cv2.morphologyEx(missed_mask.view(np.uint8), cv2.MORPH_OPEN, _EDGE_KERNEL) > 0
    outline_length = np.count_nonzero(object_mask > cv2.erode(object_mask.view(np.uint8), np.ones((3, 3), np.uint8)))
    edge_error = np.count_nonzero(missed_mask & ~wide_mask) / max(int(outline_length), 1)
    edge_weight = np.interp(edge_error, _EDGE_ERROR_RANGE, (1, 0))
    evidence = (np.nan_to_num(heights, nan=1) - 1).clip(-1, 1) * (is_plane | object_mask)
    plane_shift = _TABLETOP_PLANE_SHIFT if is_tabletop and selects_objects else _PLANE_SHIFT
    shift = evidence * np.where(evidence > 0, edge_weight * _OBJECT_SHIFT, plane_shift)
    shift[is_plane & (cv2.erode(is_subject.view(np.uint8), _EDGE_KERNEL) > 0)] = 0  # A bowl's bottom, or a flat object.
    if selects_objects:
        grown_mask = cv2.dilate(wide_mask.view(np.uint8), _EDGE_KERNEL) > 0
        shift[grown_mask & object_mask] = _MISSED_SHIFT
    else:
        shift[wide_mask] = 0
    return logit.clip(-_MAX_LOGIT, _MAX_LOGIT) + _resize_logit(shift, logit.shape)


def _resize_logit(logit: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize_image(cv2.blur(logit.astype(np.float32), (3, 3)), shape[1], shape[0])


def _compute_heights(depth: DepthMap) -> np.ndarray | None:
    """Return (h, w) heights above the support plane, in units of the object threshold; None without such a plane."""
    scale = min(1, _MAX_SIZE / max(depth.values.shape))
    size = tuple(max(1, round(length * scale)) for length in depth.values.shape[::-1])
    values = cv2.resize(depth.values, size, interpolation=cv2.INTER_NEAREST_EXACT)
    samples = np.nan_to_num(values[::4, ::4])
    if samples.max() <= 255 and (samples == samples.round()).all():  # 8-bit maps have an unknown offset.
        return None
    if depth.near == "bright":
        values = np.divide(1, values, out=np.full_like(values, np.nan), where=values > 0)
    plane = fit_dominant_plane(values)
    if plane is None or plane.inlier_fraction < MIN_INLIER_FRACTION or plane.slope < MIN_SLOPE:
        return None
    return plane.compute_heights(values) / max(MIN_HEIGHT, 4 * plane.noise)


def _label_objects(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (h, w) labels of the components above the plane, and for each label whether it is an object."""
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats((heights > 1).view(np.uint8))
    # The ring starts beyond the shadow that a structured-light sensor leaves beside an object, and may leave the frame.
    padded_labels = np.pad(labels.astype(np.float32), _RING_RADIUS)
    inner_labels = cv2.dilate(padded_labels, np.ones((_RING_RADIUS + 1,) * 2, np.uint8))
    outer_labels = cv2.dilate(inner_labels, np.ones((_RING_RADIUS + 1,) * 2, np.uint8))
    # Away from the frame's border, a hole is no evidence: it may be what lies beyond the table's far edge.
    is_hole = np.isnan(heights)
    row_margin, column_margin = np.ceil(np.multiply(heights.shape, _BORDER_FRACTION)).astype(int)
    is_hole[:row_margin] = is_hole[:, :column_margin] = is_hole[:, -column_margin:] = False
    is_ring = (inner_labels == 0) & (outer_labels > 0) & ~np.pad(is_hole, _RING_RADIUS)
    ring_labels, is_on_plane = outer_labels[is_ring].astype(int), np.pad(heights >= -2, _RING_RADIUS)[is_ring]
    contacts = np.bincount(ring_labels, is_on_plane, label_count) / np.bincount(ring_labels, None, label_count).clip(1)
    left, top, width = statistics.T[:3] / np.array([*labels.shape[::-1], labels.shape[1]])[:, None]
    is_near_border = np.min([left, top, 1 - left - width], 0) < _BORDER_FRACTION
    is_surrounded = contacts > np.where(is_near_border, MIN_BORDER_CONTACT, MIN_PLANE_CONTACT)
    tall_counts = np.bincount(labels[heights > 2], minlength=label_count)
    return labels, is_surrounded & (tall_counts > _MIN_AREA_FRACTION * labels.size)
