"""Segments the prompts of one frame, and refines the result without changing which object it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from figureground.segment.prompted.base import PromptFunction, PromptPredictor
from figureground.segment.prompted.instances import (
    compute_iou,
    contains_point,
    create_empty_instance,
    create_mask_instance,
    render_mask,
    resample_map,
)
from figureground.segment.refiners.base import Refiner
from figureground.structures import Frame, Instance, Prompt

MIN_REFINED_IOU = 0.7
"""A refiner's mask is discarded if its IoU with the input mask is lower, because it has segmented another object."""
MAX_GROWTH_FRACTION = 0.04
"""A refiner may extend a mask by at most this fraction of its ROI's size."""


@dataclass(frozen=True)
class RefinedPromptPredictor:
    """A `PromptPredictor` that applies `refiners` to the instances of `predictor`. It keeps a lone mask unchanged."""

    predictor: PromptPredictor
    refiners: Sequence[Refiner]

    def bind_frame(self, frame: Frame) -> PromptFunction:
        predict_coarse = self.predictor.bind_frame(frame)

        def predict_prompt(prompt: Prompt) -> Instance:
            if prompt.box is None and not prompt.points:
                if prompt.mask is None:
                    return create_empty_instance(prompt.instance_id)
                if not prompt.negative_points:
                    return create_mask_instance(prompt.mask, prompt.instance_id)
            instance = predict_coarse(prompt)
            for refiner in self.refiners:
                refined = refine_conservatively(refiner, frame, instance)
                if _count_violations(refined, prompt) <= _count_violations(instance, prompt):
                    instance = refined
            return instance

        return predict_prompt


def refine_conservatively(refiner: Refiner, frame: Frame, instance: Instance) -> Instance:
    """Apply a refiner that knows nothing of prompts. It may move the outline, but not select another object."""
    if instance.probability.max() <= 0.5:
        return instance
    (refined,) = refiner.refine_instances(frame, [instance])
    if refined is instance:
        return instance
    size = refined.probability.shape[::-1]
    original = resample_map(instance.probability, instance.roi, refined.roi, size)
    radii = MAX_GROWTH_FRACTION * np.multiply(size, (instance.roi.width, instance.roi.height))
    radii /= (refined.roi.width, refined.roi.height)
    reachable = cv2.dilate(original, np.ones(2 * np.ceil(radii[::-1]).astype(int) + 1, np.uint8))
    probability = np.minimum(refined.probability, reachable)
    if compute_iou(refined.probability, original) < MIN_REFINED_IOU:
        return instance
    return replace(refined, probability=probability, confidence=instance.confidence)


def add_tracked_mask(prompt: Prompt, tracked: Instance | None, frame_shape: tuple[int, ...]) -> Prompt:
    """Make a prompt that has only points a correction of the `tracked` instance in its frame."""
    if tracked is None or is_complete(prompt) or not (mask := render_mask(tracked, frame_shape)).any():
        return prompt
    return replace(prompt, mask=mask)


def is_complete(prompt: Prompt) -> bool:
    """Return whether `prompt` replaces its instance's tracked mask, instead of correcting it."""
    return prompt.box is not None or prompt.mask is not None


def _count_violations(instance: Instance, prompt: Prompt) -> int:
    missed_count = sum(not contains_point(instance, point) for point in prompt.points)
    return missed_count + sum(contains_point(instance, point) for point in prompt.negative_points)
