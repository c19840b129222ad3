"""Prompted segmentation and tracking with stage 1 and optical flow, for models that download nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from figureground.ops.composite import flatten_alpha
from figureground.segment.prompted.base import PromptedFrame, PromptFunction, PromptPredictor, PropagatedFrame
from figureground.segment.prompted.instances import (
    MAP_SIZE,
    contains_point,
    create_mask_instance,
    fit_roi,
    resample_instance,
    resolve_overlaps,
)
from figureground.segment.prompted.refinement import add_tracked_mask
from figureground.segment.prompted.warping import warp_instance
from figureground.segment.roi import expand_with_margin
from figureground.segment.saliency import SaliencyPredictor
from figureground.segment.scheduling import Scheduler
from figureground.structures import Box, Frame, Instance, Point, Prompt

POINT_CROP_FRACTIONS = (0.6, 0.3)
"""The sides of the crops in which a clicked object is sought, as fractions of the frame's longer side."""
POINT_BOX_FRACTION = 0.1
"""A click on nothing salient is treated as a box whose side is this fraction of the frame's longer side."""
MAX_GROWTH = 7
"""How far a mask may extend past its warped predecessor, in pixels of the map."""
MIN_FLOW_RELIABILITY = 0.25
"""Below this, an instance is tracked only if its colors still match its prompt's."""
MIN_COLOR_SIMILARITY = 0.75
"""The Bhattacharyya coefficient of two color histograms at which they describe the same instance."""
MIN_TRACKED_SIMILARITY = 0.4
"""The same for an instance that the flow follows reliably."""
MIN_REDETECTION_SIMILARITY = 0.85
"""The same for a salient object elsewhere in the frame."""
COLOR_LEVEL_COUNT = 8
COLOR_WINDOW_SIZE = 9
MIN_GROWTH_EVIDENCE = -1.0
"""A pixel may join a mask if the log likelihood ratio of the colors in its window exceeds this."""
MIN_RETENTION_EVIDENCE = -3.0
"""The same for a pixel that is in the mask already."""


@dataclass(frozen=True)
class SaliencyPromptPredictor:
    """A `PromptPredictor`. Stage 1 takes a box. A point selects the salient object under it."""

    saliency: SaliencyPredictor

    def bind_frame(self, frame: Frame) -> PromptFunction:
        rgb, size = frame.rgb, self.saliency.config.size

        @cache
        def find_object(point: Point) -> Instance:
            return self._find_object(rgb, point)

        def predict_prompt(prompt: Prompt) -> Instance:
            parts = []
            if prompt.box is not None:
                parts.append(self.saliency.predict_from_box(rgb, prompt.box, size))
            elif prompt.mask is not None:
                parts.append(create_mask_instance(prompt.mask, prompt.instance_id))
            for point in prompt.points:
                if not any(contains_point(part, point) for part in parts):
                    parts.append(find_object(point))
            instance = parts[0]
            if len(parts) > 1:
                corners = np.array([part.roi for part in parts])
                roi = Box(*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())
                instance = Instance(roi, np.maximum.reduce([resample_instance(part, roi) for part in parts]))
            if any(contains_point(instance, point) for point in prompt.negative_points):
                instance = _remove_regions(fit_roi(instance, rgb) or instance, prompt)
            return replace(instance, instance_id=prompt.instance_id)

        return predict_prompt

    def _find_object(self, rgb: np.ndarray, point: Point) -> Instance:
        frame_side, size = max(rgb.shape[:2]), self.saliency.config.size

        def get_corners(fraction: float) -> np.ndarray:
            return np.tile(point, 2) + max(fraction * frame_side / 2, 1) * np.array([-1, -1, 1, 1])

        crops = [expand_with_margin(get_corners(fraction), rgb.shape, 0) for fraction in POINT_CROP_FRACTIONS]
        for roi in (Box.from_shape(rgb.shape), *crops):
            salient = Instance(roi, self.saliency.predict_full_frame(roi.crop(rgb), size)[0])
            for component in _split_components(salient):
                if contains_point(component, point):
                    return component
        return self.saliency.predict_from_box(rgb, tuple(get_corners(POINT_BOX_FRACTION)), size)


def _split_components(instance: Instance) -> Iterator[Instance]:
    """Yield the largest connected components of the mask, at most 8."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((instance.probability > 0.5).view(np.uint8))
    for label in 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA])[:8]:
        is_near = cv2.dilate((labels == label).view(np.uint8), np.ones((3, 3), np.uint8))
        yield replace(instance, probability=instance.probability * is_near)


def _remove_regions(instance: Instance, prompt: Prompt) -> Instance:
    """Divide the mask between the positive and the negative points by the watershed transform, and keep the former."""
    if instance.image is None:
        return instance
    roi, mask = instance.roi, instance.probability > 0.5
    positives, negatives = (
        (np.reshape(points, (-1, 2)) - roi[:2]) * MAP_SIZE / (roi.width, roi.height)
        for points in (prompt.points, prompt.negative_points)
    )
    if not len(positives):
        # Keep the thickest part of the mask that is far from every negative point.
        distance = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        pixels = np.argwhere(mask)[:, ::-1]
        separation = np.minimum.reduce([np.linalg.norm(pixels - point, axis=1) for point in negatives])
        positives = pixels[[np.argmax(separation * distance[mask])]]
    markers = np.zeros(mask.shape, np.int32)
    for label, points in ((1, positives), (2, negatives)):
        for x, y in points.astype(int).tolist():
            cv2.circle(markers, (x, y), 4, label, -1)
    # Noise outside the mask makes the flood reach it last, so that it follows the mask.
    noise = 255 * (np.indices(mask.shape).sum(axis=0) % 2).astype(np.uint8)
    regions = cv2.watershed(np.where(mask[..., None], instance.image, noise[..., None]), markers)
    is_removed = cv2.dilate((regions == 2).view(np.uint8), np.ones((3, 3), np.uint8))
    return replace(instance, probability=instance.probability * (1 - is_removed))


class _Track(NamedTuple):
    """An instance in the last frame that showed it, and the color histograms of its prompt and its surroundings."""

    instance: Instance
    foreground: np.ndarray
    background: np.ndarray


@dataclass(frozen=True)
class FlowPropagator:
    """A `Propagator` that warps each instance to the next frame and runs the crop pass on it there.

    Color histograms from the prompt keep the mask off neighboring objects, and identify a lost instance again.
    """

    saliency: SaliencyPredictor
    prompt_predictor: PromptPredictor

    def propagate_prompts(self, frames: Iterable[PromptedFrame], scheduler: Scheduler) -> Iterator[PropagatedFrame]:
        tracks: dict[int, _Track] = {}
        for frame, prompts in frames:
            opaque_frame = flatten_alpha(frame)
            rgb = opaque_frame.rgb
            instances = self._follow_instances(tracks, rgb)
            if lost_tracks := {key: track for key, track in tracks.items() if key not in instances}:
                instances |= self._redetect_instances(lost_tracks, list(instances.values()), rgb)
            for key, instance in instances.items():
                tracks[key] = tracks[key]._replace(instance=instance)
            predict_prompt = self.prompt_predictor.bind_frame(opaque_frame)
            for prompt in prompts:
                key = prompt.instance_id
                instances[key] = predict_prompt(add_tracked_mask(prompt, instances.get(key), rgb.shape))
                tracks.pop(key, None)
                if fitted := fit_roi(instances[key], rgb):
                    tracks[key] = _Track(fitted, *_compute_histograms(fitted))
            yield frame, instances

    def _follow_instances(self, tracks: dict[int, _Track], rgb: np.ndarray) -> dict[int, Instance]:
        warped = {}
        for key, track in tracks.items():
            instance, reliability = warp_instance(track.instance, rgb)
            min_similarity = MIN_COLOR_SIMILARITY if reliability < MIN_FLOW_RELIABILITY else MIN_TRACKED_SIMILARITY
            if (fitted := fit_roi(instance, rgb)) and _compare_colors(fitted, track) >= min_similarity:
                warped[key] = fitted
        refined = [
            self._refine_instance(instance, tracks[key], warped.values(), rgb) for key, instance in warped.items()
        ]
        return {item.instance_id: fitted for item in resolve_overlaps(refined) if (fitted := fit_roi(item, rgb))}

    def _refine_instance(
        self, coarse: Instance, track: _Track, warped: Iterable[Instance], rgb: np.ndarray
    ) -> Instance:
        """Run the crop pass, and limit its mask to pixels near `coarse` that have its colors and no other owner."""
        refined = self.saliency.predict_crop(rgb, coarse, self.saliency.config.video_input_size)
        log_ratios = np.log((track.foreground + 1e-4) / (track.background + 1e-4)).astype(np.float32)
        evidence = cv2.blur(log_ratios[_quantize_colors(coarse)], (COLOR_WINDOW_SIZE,) * 2)
        reachable = cv2.dilate(coarse.probability, np.ones((2 * MAX_GROWTH + 1,) * 2, np.uint8))
        reachable = reachable * (evidence > MIN_GROWTH_EVIDENCE)
        for other in warped:
            if other is not coarse:
                reachable = reachable * (1 - resample_instance(other, coarse.roi))
        limit = np.maximum(reachable, coarse.probability * (evidence > MIN_RETENTION_EVIDENCE))
        return replace(coarse, probability=np.minimum(resample_instance(refined, coarse.roi), limit))

    def _redetect_instances(
        self, tracks: dict[int, _Track], present: Sequence[Instance], rgb: np.ndarray
    ) -> dict[int, Instance]:
        """Assign to each lost instance a salient object that has its colors and is not another instance."""
        static, _ = self.saliency.predict_full_frame(rgb, self.saliency.config.video_input_size)
        roi, instances = Box.from_shape(rgb.shape), {}
        for other in present:
            static = static * (1 - resample_instance(other, roi, len(static)))
        for component in _split_components(Instance(roi, static)):
            if fitted := fit_roi(component, rgb):
                similarity, key = max((_compare_colors(fitted, track), key) for key, track in tracks.items())
                if similarity >= MIN_REDETECTION_SIMILARITY and key not in instances:
                    instances[key] = replace(fitted, instance_id=key)
        return instances


def _quantize_colors(instance: Instance) -> np.ndarray:
    assert instance.image is not None
    levels = instance.image // (256 // COLOR_LEVEL_COUNT)
    return np.ravel_multi_index(tuple(levels.transpose(2, 0, 1)), (COLOR_LEVEL_COUNT,) * 3)


def _compute_histograms(instance: Instance) -> list[np.ndarray]:
    """Return the normalized color histograms of the crop's pixels inside the mask and outside it."""
    colors, mask = _quantize_colors(instance), instance.probability > 0.5
    counts = [np.bincount(colors[region], minlength=COLOR_LEVEL_COUNT**3) for region in (mask, ~mask)]
    return [count / max(1, count.sum()) for count in counts]


def _compare_colors(instance: Instance, track: _Track) -> float:
    return float(np.sqrt(_compute_histograms(instance)[0] * track.foreground).sum())
