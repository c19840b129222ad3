"""Estimates the subject of a frame from nearby keyframes, at a fraction of the cost of the transformer's crop pass.

Optical flow moves each keyframe's map to the frame. A convolutional model, the guide, segments the frame with those
maps as its prompt. The interpolation network then decides, for each pixel, which of the three to trust.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from figureground.models.configs.interpolation import INPUT_SIZE
from figureground.motion.bidirectional import compute_flow_confidence, compute_photometric_error
from figureground.motion.flow import estimate_dis_flow
from figureground.ops.resize import resize_image
from figureground.ops.warp import warp_backward
from figureground.runtime.session_cache import SessionCache
from figureground.segment.prompted.instances import compute_iou
from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Box, Instance


class Reference(NamedTuple):
    """A keyframe's result, with a crop of `INPUT_SIZE`, and its distance in frames from the frame to estimate."""

    instance: Instance
    distance: int


class InterpolationInputs(NamedTuple):
    """The interpolation network's inputs for one frame. `InterpolationNetwork.compute_logit` describes them."""

    picture: np.ndarray
    maps: np.ndarray
    distances: np.ndarray


def create_interpolation_inputs(
    guide: SaliencyPredictor, image: np.ndarray, references: Sequence[Reference]
) -> InterpolationInputs:
    """Warp one or two `references` onto the (S, S, 3) uint8 crop `image`, and run `guide`. One fills both slots."""
    probabilities, confidences, weights = [], [], []
    for instance, distance in references:
        assert instance.image is not None
        flow = estimate_dis_flow(image, instance.image)
        probabilities.append(warp_backward(instance.probability, flow))
        confidences.append(compute_flow_confidence(compute_photometric_error(image, instance.image, flow)))
        weights.append(confidences[-1] / np.float32(distance))
    prompt = cv2.blendLinear(probabilities[0], probabilities[-1], weights[0], weights[-1])
    maps = probabilities[0], probabilities[-1], guide.predict_from_mask(image, prompt), confidences[0], confidences[-1]
    return InterpolationInputs(
        image,
        np.stack([cv2.convertScaleAbs(values, alpha=255) for values in maps]),
        np.array([references[0].distance, references[-1].distance], np.float32),
    )


@dataclass(frozen=True)
class MaskInterpolator:
    """Runs `guide` and the interpolation network of `sessions`. Thread-safe."""

    guide: SaliencyPredictor
    sessions: SessionCache

    def resize_keyframe(self, instance: Instance) -> Instance:
        """Return a crop pass's result at the size of the interpolated ones."""
        if instance.image is None:
            return instance
        image, probability = (
            resize_image(item, INPUT_SIZE, INPUT_SIZE) for item in (instance.image, instance.probability)
        )
        return replace(instance, probability=probability, image=image)

    def estimate_instance(self, rgb: np.ndarray, roi: Box, references: Sequence[Reference]) -> tuple[Instance, float]:
        """Return the instance in `roi` of the frame `rgb`, and its reliability.

        The reliability is the mask's mean IoU with the three masks from which it was predicted.
        """
        image = self.guide.image_ops.resize_to_square(roi.crop(rgb), INPUT_SIZE)
        inputs = create_interpolation_inputs(self.guide, image, references)
        probability = self.sessions.run_session("interpolation", INPUT_SIZE, **inputs._asdict())["probability"]
        mask = probability > 0.5
        ious = [compute_iou(mask, source > 127) for source in inputs.maps[:3]]
        return Instance(roi, probability, image), float(np.mean(ious))
