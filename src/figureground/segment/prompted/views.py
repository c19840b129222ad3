"""Views: the regions of a frame that the memory tracker encodes, so that a small instance gets enough pixels."""

from collections.abc import Mapping

import numpy as np

from figureground.segment.prompted.instances import compute_bounds
from figureground.structures import Box, Instance

VIEW_MARGIN = 0.15
"""The context on each side of an instance, as a fraction of the longer side of its bounding box."""
MAX_VIEW_ASPECT_RATIO = 1.5
MIN_VIEW_FRACTION = 0.2
"""A view's minimum side, as a fraction of the frame's longer side."""
MAX_VIEW_SHRINKAGE = 0.85
"""A view's minimum size, as a fraction of the previous one's. A partly occluded instance may reappear whole."""
MAX_VIEW_AREA_FRACTION = 0.7
"""A view that covers more of the frame than this is replaced by the frame."""
MAX_SHARING_SCALE = 4.0
"""An instance shares a view that is at most this many times as large as its own."""
MAX_VIEW_COUNT = 3


def compute_view(
    instance: Instance, frame_shape: tuple[int, ...], previous: Instance | None = None, previous_view: Box | None = None
) -> Box:
    """Return the view for the keyframe after `instance`, allowing for its motion since the `previous` keyframe."""
    bounds, frame_size = compute_bounds(instance), np.array(frame_shape[1::-1])
    assert bounds is not None
    center, motion = (bounds[:2] + bounds[2:]) / 2, np.zeros(2)
    if previous is not None and (previous_bounds := compute_bounds(previous)) is not None:
        motion = center - (previous_bounds[:2] + previous_bounds[2:]) / 2
    size = bounds[2:] - bounds[:2]
    size += 2 * VIEW_MARGIN * size.max() + 1.5 * np.abs(motion)
    if previous_view:
        size = np.maximum(size, np.multiply((previous_view.width, previous_view.height), MAX_VIEW_SHRINKAGE))
    min_length = max(size.max() / MAX_VIEW_ASPECT_RATIO, MIN_VIEW_FRACTION * frame_size.max())
    return _center_view(center + motion / 2, np.maximum(size, min_length), frame_shape)


def widen_view(view: Box, frame_shape: tuple[int, ...]) -> Box:
    """Return a view of twice the size, for an instance that `view` truncates."""
    return _center_view(np.add(view[:2], view[2:]) / 2, 2 * np.array([view.width, view.height]), frame_shape)


def share_views(views: Mapping[int, Box], frame_shape: tuple[int, ...]) -> dict[int, Box]:
    """Replace each instance's view with one that encloses it, so that few distinct views need to be encoded."""
    shared_views: list[Box] = []
    view_indices = {}
    for key, view in sorted(views.items(), key=lambda item: -_get_longer_side(item[1])):
        sides = [_get_longer_side(shared.union(view)) for shared in shared_views]
        if not sides or (min(sides) > MAX_SHARING_SCALE * _get_longer_side(view) and len(sides) < MAX_VIEW_COUNT):
            shared_views.append(view)
            view_indices[key] = len(sides)
        else:
            view_indices[key] = index = int(np.argmin(sides))
            shared_views[index] = shared_views[index].union(view)
    max_area = MAX_VIEW_AREA_FRACTION * frame_shape[0] * frame_shape[1]
    shared_views = [
        view if view.width * view.height <= max_area else Box.from_shape(frame_shape) for view in shared_views
    ]
    return {key: shared_views[index] for key, index in view_indices.items()}


def compute_zoom(view: Box, frame_shape: tuple[int, ...]) -> float:
    """Return the magnification of `view` relative to the whole frame: the geometric mean over both axes."""
    return float(np.sqrt(frame_shape[0] * frame_shape[1] / (view.width * view.height)))


def _get_longer_side(view: Box) -> int:
    return max(view.width, view.height)


def _center_view(center: np.ndarray, size: np.ndarray, frame_shape: tuple[int, ...]) -> Box:
    frame_size = np.array(frame_shape[1::-1])
    size = np.minimum(np.ceil(size), frame_size)
    origin = np.clip(np.round(center - size / 2), 0, frame_size - size)
    return Box(*np.concatenate([origin, origin + size]).astype(int).tolist())
