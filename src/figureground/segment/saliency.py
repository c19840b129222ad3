"""Stage 1 of MS-APS on one image: the full-frame pass, the crop pass and the box-prompted pass."""

import numpy as np

from figureground.models.configs.msaps import MsapsConfig
from figureground.ops.resize import paste_into_frame, resample_roi, resize_image
from figureground.runtime.session_cache import SessionCache
from figureground.segment.prompts import encode_box_prompt, encode_empty_prompt, encode_mask_prompt
from figureground.segment.roi import (
    ROI_MARGIN,
    WIDE_ROI_MARGIN,
    compute_mask_roi,
    expand_with_margin,
    grow_roi,
    select_roi_pixels,
)
from figureground.structures import Corners, Instance

MAX_CROP_PASSES = 3
"""The crop pass repeats on a larger ROI while the ROI truncates the subject, up to this many passes in all."""
BOX_TOLERANCE = 0.08
"""How far a box-prompted mask may extend past each side of the box, as a fraction of the box's size."""


class SaliencyPredictor:
    """Runs stage 1 on (H, W, 3) uint8 images, which it resizes to squares of `input_size` pixels."""

    def __init__(self, sessions: SessionCache) -> None:
        self.sessions, self.image_ops = sessions, sessions.backend.image_ops
        self.config = MsapsConfig.from_stored(sessions.checkpoint.metadata.config)

    def predict_full_frame(self, rgb: np.ndarray, input_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the static probability and the estimated depth (near = 1): float32 maps that cover the frame."""
        image = self.image_ops.resize_to_square(rgb, input_size)
        outputs = self.sessions.run_graph("still", image, hint=encode_empty_prompt(input_size))
        return outputs["static"], outputs["depth"]

    def predict_crop(self, rgb: np.ndarray, coarse: Instance, input_size: int, margin: float = ROI_MARGIN) -> Instance:
        """Predict again on a crop around `coarse`, with its map as the prompt.

        Returns `coarse` itself if it is empty or the configuration has no crop pass.
        """
        probability = paste_into_frame(coarse, rgb.shape, *coarse.probability.shape[::-1])
        roi = compute_mask_roi(select_roi_pixels(probability), rgb.shape, margin) if self.config.crop_size else None
        if roi is None:
            return coarse
        for _ in range(MAX_CROP_PASSES):
            image = self.image_ops.resize_to_square(roi.crop(rgb), input_size)
            prompt = resample_roi(roi, probability, rgb.shape, input_size)
            instance = Instance(roi, self.predict_from_mask(image, prompt), image, coarse.instance_id)
            if (roi := grow_roi(instance, rgb.shape)) == instance.roi:
                break
            probability = paste_into_frame(instance, rgb.shape, input_size, input_size)
        return instance

    def predict_from_mask(self, image: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """Return the (S, S) probability of the subject that a coarse `probability` marks in an (S, S, 3) `image`."""
        return self.sessions.run_graph("still", image, hint=encode_mask_prompt(len(image), probability))["static"]

    def predict_from_box(self, rgb: np.ndarray, box: Corners, input_size: int) -> Instance:
        """Segment the subject that fills `box`, which must overlap the image."""
        height, width = rgb.shape[:2]
        corners = np.clip(box, 0, (width, height) * 2)
        roi = expand_with_margin(corners, rgb.shape, WIDE_ROI_MARGIN)
        image = self.image_ops.resize_to_square(roi.crop(rgb), input_size)
        relative_box = (corners - (roi.left, roi.top) * 2) / ((roi.width, roi.height) * 2)
        tolerance = BOX_TOLERANCE * (relative_box[2:] - relative_box[:2])
        padded_box_map = encode_box_prompt(input_size, relative_box + np.concatenate([-tolerance, tolerance]))[1]
        is_near_box = resize_image(padded_box_map, input_size, input_size) > 0
        outputs = self.sessions.run_graph("still", image, hint=encode_box_prompt(input_size, relative_box))
        return Instance(roi, outputs["static"] * is_near_box, image)
