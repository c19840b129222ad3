"""Keeps the automatic subject when the three stages are undecided.

In a scene without a clear subject, the most salient object changes whenever the camera moves. An undecided map
therefore cannot replace a subject that optical flow still follows, unless the new object moves by itself.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from figureground.motion.camera import subtract_camera_motion
from figureground.ops.resize import paste_into_frame
from figureground.ops.warp import warp_backward
from figureground.segment.confidence import compute_expected_iou
from figureground.segment.prompted.instances import compute_iou
from figureground.segment.trackers.coarse import CoarseFrame
from figureground.structures import Box, Instance

MIN_SWITCH_CONFIDENCE = 0.6
"""A coarse map with a lower expected IoU is undecided."""
MIN_FLOW_CONFIDENCE = 0.6
"""Optical flow follows a subject if its mean confidence there is at least this."""
MIN_IOU = 0.5
"""A mask shows the same subject as the previous one, warped to its frame, if their IoU is at least this."""
MIN_SWITCH_SPEED = 0.01
"""An object moves by itself if its flow differs from the camera's by this fraction of the frame's size."""
BORDER_WIDTH = 2
"""A subject that is lost within this many pixels of the coarse map's border has left the frame."""


class SubjectGuard:
    """The subject of one video. `refine` runs the crop pass."""

    def __init__(self, refine: Callable[[CoarseFrame], Instance]) -> None:
        self._refine = refine
        self._subject: Instance | None = None
        self._has_left = False

    def check_subject(self, frames: Sequence[CoarseFrame], instance: Instance) -> tuple[list[CoarseFrame], Instance]:
        """Return `frames` and `instance`, or replacements that show the previous subject or, once it has left, none.

        Args:
            frames: The frames since the previous call. Only a single frame may start a shot.
            instance: The refined subject of the last of them.
        """
        frames, last = list(frames), frames[-1]
        if _can_replace_subject(last, instance):
            self._has_left = False
        elif (tracked := self._track_subject(frames)) and not _matches_map(instance, tracked[-1]):
            if _matches_map(kept := self._refine(tracked[-1]), tracked[-1]):
                frames, instance = tracked, kept
            else:
                self._has_left = _is_at_border(tracked[-1].probability) and not _is_moving(tracked[0])
        if self._has_left:
            frames = [frame._replace(probability=np.zeros_like(frame.probability)) for frame in frames]
            instance = frames[-1].create_instance()
        # Without a crop pass, as in the paper's configuration, nothing could correct a warped subject.
        self._subject = instance if instance.image is not None and instance.probability.max() > 0.5 else None
        return frames, instance

    def _track_subject(self, frames: Sequence[CoarseFrame]) -> list[CoarseFrame] | None:
        """Return `frames` with the previous subject warped to each; None without one, or if the flow is unreliable."""
        if self._subject is None:
            return None
        probability, tracked, confidences = _paste_instance(self._subject, frames[0]), [], []
        for frame in frames:
            assert frame.context.backward
            probability = warp_backward(probability, frame.context.backward.flow, cv2.BORDER_CONSTANT)
            tracked.append(frame._replace(probability=probability))
            confidences.append(np.average(frame.context.backward.confidence, weights=probability + 1e-9))
        return tracked if np.mean(confidences) >= MIN_FLOW_CONFIDENCE else None


def _can_replace_subject(frame: CoarseFrame, instance: Instance) -> bool:
    """Return whether `frame` starts a shot or has a sure map, or whether `instance` moves by itself."""
    if frame.context.backward is None or compute_expected_iou(frame.probability) >= MIN_SWITCH_CONFIDENCE:
        return True
    return _is_moving(frame._replace(probability=_paste_instance(instance, frame)))


def _is_moving(frame: CoarseFrame) -> bool:
    """Return whether the mask of `frame.probability` moves relative to the camera."""
    assert frame.context.backward
    speed = np.hypot(*cv2.split(subtract_camera_motion(frame.context.backward.flow)))
    return cv2.mean(speed, (frame.probability > 0.5).view(np.uint8))[0] >= MIN_SWITCH_SPEED * len(speed)


def _paste_instance(instance: Instance, frame: CoarseFrame) -> np.ndarray:
    return paste_into_frame(instance, frame.context.frame.rgb.shape, *frame.probability.shape[::-1])


def _matches_map(instance: Instance, frame: CoarseFrame) -> bool:
    return compute_iou(_paste_instance(instance, frame), frame.probability) >= MIN_IOU


def _is_at_border(probability: np.ndarray) -> bool:
    """Return whether the mask of `probability` reaches the border, or has crossed it entirely."""
    if (box := Box.from_mask(probability > 0.25)) is None:
        return True
    return bool(np.abs(np.subtract(box, Box.from_shape(probability.shape))).min() <= BORDER_WIDTH)
