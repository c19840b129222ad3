"""Segments boxes, clicks and corrected masks with SAM 2.1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import cv2
import numpy as np

from figureground.models.configs.sam import PROMPT_SLOT_COUNT, PointLabel
from figureground.segment.prompted.base import PromptFunction
from figureground.segment.prompted.instances import (
    compute_bounds,
    create_empty_instance,
    create_mask_instance,
    render_mask,
    resample_instance,
    resample_map,
)
from figureground.segment.prompted.sam import LOGIT_SIZE, Candidate, Encoding, LabeledPoint, SamPredictor
from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Box, Corners, Frame, Instance, Point, Prompt

SMALL_INSTANCE_FRACTION = 1 / 8
"""A prompted instance is segmented again in a crop if it spans less than this fraction of the frame's longer side."""
MIN_STABILITY = 0.1
"""One click selects SAM's mask of the whole object, unless that is less stable than this."""
SPECKLED_STABILITY = 0.85
"""A less stable mask of one click has holes and specks, so it is decoded again from its bounding box."""
MAX_BORDER_COVERAGE = 0.6
"""A mask that covers more of a box's border than this is the background, if the box is loose."""
MAX_REMOVED_FRACTION = 0.75
"""A negative point removes at most this fraction of a mask, unless a positive point selects another object."""
REMOVAL_MARGIN = 2
"""A removed part is dilated by this many pixels of SAM's output, so that it leaves no outline."""


@dataclass(frozen=True)
class SamPromptPredictor:
    """A `PromptPredictor`. SAM expects a tight box, so `saliency` proposes one inside each prompt's box."""

    sam: SamPredictor
    saliency: SaliencyPredictor

    def bind_frame(self, frame: Frame) -> PromptFunction:
        rgb = frame.rgb
        encode_region = lru_cache(maxsize=3)(partial(self.sam.encode_region, rgb))

        @lru_cache(maxsize=16)
        def tighten_box(box: Corners) -> Corners | None:
            bounds = compute_bounds(self.saliency.predict_from_box(rgb, box, self.saliency.config.size))
            return None if bounds is None else tuple(np.clip(bounds, box[:2] * 2, box[2:] * 2).tolist())

        def predict_prompt(prompt: Prompt) -> Instance:
            full_roi = Box.from_shape(rgb.shape)
            if prompt.box is None and prompt.mask is not None:
                original = create_mask_instance(prompt.mask, prompt.instance_id)
                return self._edit_mask(encode_region(_select_crop(prompt, original, rgb.shape)), prompt, rgb)
            instance = self._predict_in_region(encode_region(full_roi), prompt, tighten_box, rgb)
            if (roi := _select_crop(prompt, instance, rgb.shape)) != full_roi:
                instance = self._predict_in_region(encode_region(roi), prompt, tighten_box, rgb) or instance
            return instance or create_empty_instance(prompt.instance_id)

        return predict_prompt

    def _predict_in_region(
        self, encoding: Encoding, prompt: Prompt, tighten_box: Callable[[Corners], Corners | None], rgb: np.ndarray
    ) -> Instance | None:
        if prompt.box is None:
            candidates = self._decode_clicks(encoding, prompt, [])
            is_one_click = len(prompt.points) == 1 and not prompt.negative_points
            candidates = _rank_click_candidates(candidates) if is_one_click else _rank_candidates(candidates)
            if is_one_click and candidates[0].stability < SPECKLED_STABILITY:
                bounds = candidates[0].compute_component_bounds(prompt.points[0])
                candidates = _rank_candidates(self._decode_box(encoding, prompt, bounds)) if bounds else candidates
        else:
            tight_box = tighten_box(prompt.box)
            boxes = filter(None, (prompt.box, tight_box))
            candidates = _rank_candidates([item for box in boxes for item in self._decode_box(encoding, prompt, box)])
            if tight_box:
                candidates.sort(key=partial(_is_background, prompt.box, tight_box))
        return min(candidates, key=partial(_count_violations, prompt)).create_instance(prompt.instance_id, rgb)

    def _decode_box(self, encoding: Encoding, prompt: Prompt, box: Corners) -> list[Candidate]:
        """Return SAM's mask for an unambiguous prompt and its mask of the whole object, for `box` and the points."""
        corners = [(box[:2], PointLabel.TOP_LEFT), (box[2:], PointLabel.BOTTOM_RIGHT)]
        return self._decode_clicks(encoding, prompt, corners)[:2]

    def _decode_clicks(self, encoding: Encoding, prompt: Prompt, corners: list[LabeledPoint]) -> list[Candidate]:
        """Decode any number of points. Each call after the first corrects the previous call's mask."""
        clicks = [(point, PointLabel.POSITIVE) for point in prompt.points]
        clicks += [(point, PointLabel.NEGATIVE) for point in prompt.negative_points]
        batch_count, mask_logit = max(1, -(-len(clicks) // (PROMPT_SLOT_COUNT - len(corners)))), None
        for index in range(batch_count):
            candidates = self.sam.decode_masks(encoding, corners + clicks[index::batch_count], mask_logit)
            mask_logit = candidates[0].logit
        return candidates

    def _edit_mask(self, encoding: Encoding, prompt: Prompt, rgb: np.ndarray) -> Instance:
        """Subtract the part under each negative point from the mask, and add the object under each positive one."""
        assert prompt.mask is not None
        mask, roi = prompt.mask.copy(), encoding.roi
        coarse_mask = resample_instance(create_mask_instance(mask, 0), roi, LOGIT_SIZE) > 0.5
        is_replaced = any(not _get_pixel(mask, point) for point in prompt.points)
        max_removed_area = np.inf if is_replaced else MAX_REMOVED_FRACTION * np.count_nonzero(coarse_mask)
        for point in prompt.negative_points:
            if _get_pixel(mask, point):
                part = min(
                    _rank_candidates(self.sam.decode_masks(encoding, [(point, PointLabel.POSITIVE)])[1:]),
                    key=lambda part: (
                        not part.contains_point(point),
                        any(map(part.contains_point, prompt.points)),
                        np.count_nonzero(coarse_mask & (part.logit > 0)) > max_removed_area,
                    ),
                )
                logit = cv2.dilate(part.logit, np.ones((2 * REMOVAL_MARGIN + 1,) * 2, np.uint8))
                mask &= ~render_mask(Instance(roi, logit), mask.shape, 0)
        for point in prompt.points:
            if not _get_pixel(mask, point):
                candidates = _rank_click_candidates(self.sam.decode_masks(encoding, [(point, PointLabel.POSITIVE)]))
                part = min(candidates, key=partial(_count_violations, replace(prompt, points=[point])))
                mask |= render_mask(Instance(roi, part.logit), mask.shape, 0)
        return create_mask_instance(mask, prompt.instance_id)


def _rank_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.iou * candidate.stability)


def _rank_click_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """A subject is a whole object, so that mask is preferred to the parts, which SAM often rates higher."""
    whole = candidates[1]
    return [whole] * (whole.stability >= MIN_STABILITY) + _rank_candidates(candidates[1:])


def _count_violations(prompt: Prompt, candidate: Candidate) -> int:
    missed_count = sum(not candidate.contains_point(point) for point in prompt.points)
    return missed_count + sum(map(candidate.contains_point, prompt.negative_points))


def _is_background(box: Corners, tight_box: Corners, candidate: Candidate) -> bool:
    """Return whether the mask fills the margin between the two boxes, which an object in `tight_box` leaves empty."""
    left, top, right, bottom = box
    if np.prod(np.subtract(tight_box[2:], tight_box[:2])) > 0.85 * (right - left) * (bottom - top):
        return False
    roi = Box(int(left), int(top), int(np.ceil(right)), int(np.ceil(bottom)))
    mask = resample_map(candidate.logit, candidate.roi, roi, (16, 16), -1) > 0
    return bool(np.mean([mask[0], mask[-1], mask[:, 0], mask[:, -1]]) > MAX_BORDER_COVERAGE)


def _get_pixel(mask: np.ndarray, point: Point) -> bool:
    return bool(mask[min(int(point[1]), mask.shape[0] - 1), min(int(point[0]), mask.shape[1] - 1)])


def _select_crop(prompt: Prompt, instance: Instance | None, frame_shape: tuple[int, ...]) -> Box:
    """Return the region in which to segment a small instance, or else the frame.

    Its size and position are quantized, so that a further click usually finds its encoding in the cache.
    """
    bounds = None if instance is None else compute_bounds(instance)
    if prompt.box is not None:
        bounds = np.array(prompt.box)
    points = np.reshape([*prompt.points, *(() if bounds is None else bounds.reshape(2, 2))], (-1, 2))
    frame_size = np.array(frame_shape[1::-1])
    if not len(points) or (extent := np.ptp(points, axis=0).max()) >= SMALL_INSTANCE_FRACTION * frame_size.max():
        return Box.from_shape(frame_shape)
    side = max(128, int(2 ** np.ceil(np.log2(max(2 * extent, frame_size.max() / 16)))))
    size, step = np.minimum(side, frame_size), side // 4
    center = np.round((points.min(axis=0) + points.max(axis=0)) / 2 / step) * step
    origin = np.clip(center - size // 2, 0, frame_size - size).astype(int)
    return Box(*origin.tolist(), *(origin + size).tolist())
