"""The region of interest (ROI) of the crop pass."""

import numpy as np

from figureground.ops.components import select_seeded_components
from figureground.structures import Box, Instance

ROI_PROBABILITY_THRESHOLD = 0.4
"""The ROI encloses connected components of pixels whose coarse probability exceeds this threshold."""
ROI_SEED_THRESHOLD = 0.6
"""A component that stays below this probability is left out, unless every component does."""
ROI_MARGIN = 0.05
"""The context on each side of the subject in a video frame, as a fraction of its extent."""
WIDE_ROI_MARGIN = 0.15
"""The same for an image, whose crop pass has a larger input, and for a box prompt."""
MAX_ASPECT_RATIO = 1.7
"""Limits the distortion when the ROI is resized to a square."""
MIN_ROI_FRACTION = 0.14
"""The ROI's minimum width and height, as a fraction of the frame's longer side."""
MIN_CONTACT_FRACTION = 0.03
"""An ROI's side truncates the subject if the mask covers at least this fraction of that side."""
ROI_GROWTH = 0.5
"""A truncating side moves outward by this fraction of the ROI's size."""


def select_roi_pixels(probability: np.ndarray) -> np.ndarray:
    """Return the (h, w) bool mask that the ROI must enclose, without the faint residue of a rejected distractor."""
    return select_seeded_components(probability > ROI_PROBABILITY_THRESHOLD, probability > ROI_SEED_THRESHOLD)


def compute_mask_roi(mask: np.ndarray, frame_shape: tuple[int, ...], margin: float = ROI_MARGIN) -> Box | None:
    """Return the ROI of an (h, w) bool `mask` that covers a frame of `frame_shape`; None if `mask` is empty."""
    corners = compute_mask_corners(mask, frame_shape)
    return None if corners is None else expand_with_margin(corners, frame_shape, margin)


def compute_mask_corners(mask: np.ndarray, frame_shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the bounding box of `mask` in the pixels of the frame that it covers, unrounded; None if it is empty."""
    box = Box.from_mask(mask)
    return None if box is None else np.multiply(box, frame_shape[1::-1] * 2) / (mask.shape[::-1] * 2)


def expand_with_margin(corners: np.ndarray, frame_shape: tuple[int, ...], margin: float) -> Box:
    """Return the ROI of `corners`, (left, top, right, bottom) in pixels. It lies inside a frame of `frame_shape`."""
    frame_size, top_left, bottom_right = np.array(frame_shape[1::-1]), corners[:2], corners[2:]
    size = (bottom_right - top_left) * (1 + 2 * margin)
    min_length = max(size.max() / MAX_ASPECT_RATIO, frame_size.max() * MIN_ROI_FRACTION, 2)
    size = np.minimum(np.maximum(size, min_length), frame_size)
    origin = np.clip((top_left + bottom_right - size) / 2, 0, frame_size - size)
    return Box(*(round(value) for value in (*origin, *(origin + size))))


def interpolate_roi(first: Box, second: Box, fraction: float) -> Box:
    """Return the ROI that lies `fraction` of the way from `first` to `second`."""
    return Box(*np.floor(np.add(first, fraction * np.subtract(second, first)) + 0.5).astype(int).tolist())


def grow_roi(instance: Instance, frame_shape: tuple[int, ...]) -> Box:
    """Return `instance.roi` with each side that its mask touches moved outward, clipped to the frame."""
    roi, probability = instance.roi, instance.probability
    sides = probability[:, 0], probability[0], probability[:, -1], probability[-1]
    is_touched = np.array([np.mean(side > 0.5) >= MIN_CONTACT_FRACTION for side in sides])
    offsets = ROI_GROWTH * is_touched * (-roi.width, -roi.height, roi.width, roi.height)
    return Box(*np.clip(roi + offsets, 0, frame_shape[1::-1] * 2).round().astype(int).tolist())
