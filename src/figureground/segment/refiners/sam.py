"""Refinement by SAM 2.1, prompted with the instance's map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from figureground.models.configs.sam import SAM_INPUT_SIZE, SAM_POINT_COUNT
from figureground.ops.logit import compute_logit, compute_sigmoid
from figureground.ops.resize import crop_and_resize, resize_image
from figureground.ops.warp import get_pixel_grid
from figureground.runtime.session_cache import SessionCache
from figureground.structures import Box, Frame, Instance

MIN_IOU = 0.6
"""SAM's mask is discarded if its IoU with the input mask is lower, because it has segmented another object."""
SAM_BLEND_WEIGHT = 0.9
"""The weight of SAM's logit in the output."""
MASK_PROMPT_SCALE = 1.7
"""The gain on the mask prompt's logit. Without it, SAM drops the parts that do not look like the same object."""


@dataclass(frozen=True)
class SamRefiner:
    """Prompts SAM on each instance's ROI with its bounding box, its logit and points on its parts."""

    sessions: SessionCache

    def refine_instances(self, frame: Frame, instances: Sequence[Instance]) -> list[Instance]:
        return [self._refine_instance(frame.rgb, instance) for instance in instances]

    def _refine_instance(self, rgb: np.ndarray, instance: Instance) -> Instance:
        logit, (height, width) = compute_logit(instance.probability), instance.probability.shape
        coarse_logit = resize_image(logit, SAM_INPUT_SIZE // 4, SAM_INPUT_SIZE // 4)
        if (box := Box.from_mask(coarse_logit > 0)) is None:
            return instance
        outputs = self.sessions.run_graph(
            "sam",
            crop_and_resize(instance.roi, rgb, SAM_INPUT_SIZE),
            box=4 * np.array(box, np.float32),
            points=4 * sample_point_prompts(coarse_logit > 0) + 1.5,
            rough=MASK_PROMPT_SCALE * coarse_logit,
        )
        sam_logit = resize_image(outputs["logit"], width, height)
        mask, sam_mask = logit > 0, sam_logit > 0
        if np.count_nonzero(mask & sam_mask) < MIN_IOU * np.count_nonzero(mask | sam_mask):
            return instance
        blended_logit = logit + SAM_BLEND_WEIGHT * (sam_logit.clip(-9, 9) - logit)
        return replace(instance, probability=compute_sigmoid(blended_logit))


def sample_point_prompts(mask: np.ndarray) -> np.ndarray:
    """Return (SAM_POINT_COUNT, 2) float32 (x, y) inside a square bool `mask`, by farthest-point sampling."""
    boundary_distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    coordinates, point_distance, points = get_pixel_grid(*mask.shape), np.full(mask.shape, 0.6 * len(mask)), []
    for _ in range(SAM_POINT_COUNT):
        score = np.minimum(boundary_distance, 0.03 * len(mask)) * point_distance + boundary_distance
        points.append(coordinates.reshape(-1, 2)[score.argmax()])
        point_distance = np.minimum(point_distance, np.linalg.norm(coordinates - points[-1], axis=2))
    return np.array(points)
