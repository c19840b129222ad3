"""Samples from labeled video, real and synthetic."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from figureground.datasets.videos import VideoSequence
from figureground.errors import FiguregroundError
from figureground.media.images.reader import read_image
from figureground.models.configs.msaps import MsapsConfig
from figureground.motion.camera import encode_flow_input
from figureground.motion.flow import FlowEstimator
from figureground.ops.resize import crop_and_resize, resize_flow, resize_image
from figureground.runtime.flow import create_flow_estimator
from figureground.training.augmentation import Rng, generate_smooth_noise, jitter_color, sample_crop_box
from figureground.training.labeled_images import LabeledImage, read_random_image
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.image_samples import augment_sample, sample_flip_and_rotation, sample_subject_roi
from figureground.training.msaps.samples import DISTRACTOR_MASK_KEY
from figureground.training.sample_cache import SampleCache, fingerprint_files
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.synthesis.scenes import SceneSources, blend_images, extract_subject, translate_layer
from figureground.training.synthesis.videos import MotionType, synthesize_video
from figureground.training.task import Sample


def fingerprint_videos(videos: Sequence[VideoSequence]) -> object:
    """Return a cache key for the frame and mask files of `videos`."""
    return [(video.name, fingerprint_files([*video.frames, *video.masks.values()])) for video in videos]


def create_crop_sample(video: VideoSequence, size: int, rng: Rng) -> Sample:
    """Crop a random frame around its subject.

    The empty distractor mask forces a prompt, because other objects in the crop may be more salient.
    """
    _, frame = _read_random_frame(video, rng)
    box = sample_subject_roi(frame, rng)
    rgb, mask = crop_and_resize(box, frame.rgb, size), crop_and_resize(box, frame.mask, size)
    return augment_sample({IMAGE_KEY: rgb, "mask": mask, DISTRACTOR_MASK_KEY: np.zeros_like(mask)}, rng)


def cache_crop_samples(backbone: FrozenBackbone, count: int, videos: Sequence[VideoSequence], size: int) -> SampleCache:
    """Cache `count` subject crops, cycling through `videos`."""

    def create_sample(index: int, rng: Rng) -> Sample:
        return create_crop_sample(videos[index % len(videos)], size, rng)

    return backbone.cache_samples("looks", count, create_sample, fingerprint_videos(videos), size)


def add_static_regions(sample: Sample, sources: SceneSources, rng: Rng) -> Sample:
    """Attenuate a real frame's flow over a pasted distractor or over a part of its subject, each at random.

    `sample["flow"]` must be camera-compensated, so that 0 means motionless.
    """
    image, mask, flow = sample[IMAGE_KEY], sample["mask"], sample["flow"]
    size, static_mask = len(mask), np.zeros_like(mask)
    if sources.subjects and rng.random() < 0.35:
        rgba = extract_subject(read_random_image(sources.subjects, rng), size * rng.uniform(0.2, 0.6))
        rgba = resize_image(rgba, max(2, round(rgba.shape[1] * rng.uniform(0.55, 0.9))), len(rgba))
        rgba = translate_layer(rgba, rng.uniform(0.1, 0.9, 2) * size - np.array(rgba.shape[1::-1]) / 2, size, size)
        static_mask = cv2.subtract(rgba[..., 3], mask)
        image = blend_images(image, rgba[..., :3], static_mask)
    elif rng.random() < 0.25:
        is_static = generate_smooth_noise(rng, int(rng.integers(3, 9)), size, size) > 0
        static_mask = cv2.dilate(mask, np.ones((15, 15), np.uint8)) * is_static
    attenuation = cv2.blur(resize_image(static_mask, *flow.shape[1:]), (5, 5)) * np.float32(rng.uniform(0.7, 1) / 255)
    return {IMAGE_KEY: image, "mask": mask, "flow": (flow * (1 - attenuation)).astype(np.float16)}


class FlowSampleFactory:
    """Creates samples of an image, its "mask" and its float16 "flow", encoded as stage 2's input.

    Args:
        config: Supplies the sizes, the flow estimator and the flow encoding.
        device: The flow estimator's device.
        flow_directory: Precomputed forward flows of the real videos, used instead of the estimator.
    """

    def __init__(self, config: MsapsConfig, device: str, flow_directory: Path | None = None) -> None:
        self._config, self._device, self._flow_directory = config, device, flow_directory

    @cached_property
    def _estimate_flow(self) -> FlowEstimator:
        return create_flow_estimator(self._config.flow, self._device)

    def create_real_sample(self, video: VideoSequence, rng: Rng, augmentation: str | None) -> Sample:
        """Sample a labeled frame. Its flow is computed to the neighboring frames, which need no labels."""
        size, (frame_index, frame) = self._config.size, _read_random_frame(video, rng)
        is_varied = augmentation == "varied"
        box = sample_crop_box(frame.mask.shape, rng, 0.65 if is_varied else 1)
        matrix = sample_flip_and_rotation(size, rng, 0 if is_varied else 10) if augmentation else np.eye(2, 3)

        def crop_and_warp(array: np.ndarray) -> np.ndarray:
            return cv2.warpAffine(crop_and_resize(box, array, size), matrix, (size, size))

        rgb = crop_and_warp(frame.rgb)
        if self._flow_directory:
            vector_matrix = matrix[:, :2] @ np.diag([size / box.width, size / box.height])
            flows = [cv2.transform(crop_and_warp(self._read_flow(video, frame_index, frame)), vector_matrix), None]
        else:
            stride = int(rng.choice([1, -1, 1, -1, 2, -2])) if is_varied else 1
            neighbor_paths = [
                video.frames[index] if 0 <= index < len(video.frames) else None
                for index in (frame_index + stride, frame_index - stride)
            ]
            flows = [
                self._estimate_flow(rgb, crop_and_warp(read_image(path).rgb)) if path else None
                for path in neighbor_paths
            ]
        if augmentation:
            rgb = jitter_color(rgb, rng, 0.25 if is_varied else 0.1)
        return self._assemble_sample(rgb, crop_and_warp(frame.mask), flows)

    def create_synthetic_sample(self, sources: SceneSources, rng: Rng, motion_type: MotionType) -> Sample:
        """Synthesize three consecutive frames, and return the middle one with its flows."""
        size, times = self._config.size, np.array([-1, 0, 1]) + rng.integers(-2, 3)
        previous_frame, frame, next_frame = synthesize_video(sources, rng, motion_type, times)
        rgb = resize_image(frame.rgb, size, size)
        forward, backward = (
            self._estimate_flow(rgb, resize_image(neighbor.rgb, size, size))
            for neighbor in (next_frame, previous_frame)
        )
        flows = [forward, backward if rng.random() < 0.9 else None]
        return self._assemble_sample(rgb, resize_image(frame.mask, size, size), flows)

    def _assemble_sample(self, rgb: np.ndarray, mask: np.ndarray, flows: Sequence[np.ndarray | None]) -> Sample:
        size = self._config.flow_size
        forward, backward = (None if flow is None else resize_flow(flow, size, size) for flow in flows)
        if forward is None and backward is None:
            forward = np.zeros((size, size, 2), np.float32)
        flow = encode_flow_input(forward, backward, self._config.flow_input)
        return {IMAGE_KEY: rgb, "mask": mask, "flow": flow.astype(np.float16)}

    def _read_flow(self, video: VideoSequence, frame_index: int, frame: LabeledImage) -> np.ndarray:
        """Read a frame's .flo file, resized to the frame. The last frame has none, and uses the previous frame's."""
        assert self._flow_directory
        path = self._flow_directory / video.name / f"{video.frames[min(frame_index, len(video.frames) - 2)].stem}.flo"
        flow = cv2.readOpticalFlow(str(path))
        if flow is None:
            raise FiguregroundError(f"{path} is missing, or is not a .flo file")
        return resize_flow(flow, *frame.mask.shape[::-1])


def _read_random_frame(video: VideoSequence, rng: Rng) -> tuple[int, LabeledImage]:
    frame_index = int(rng.choice(list(video.masks)))
    return frame_index, LabeledImage.from_file(video.frames[frame_index], video.read_mask(frame_index))
