"""Samples for the interpolation network: its inputs as inference computes them, with the true mask."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from figureground.datasets.videos import VideoSequence
from figureground.errors import FiguregroundError
from figureground.media.images.reader import read_image
from figureground.models.configs.interpolation import INPUT_SIZE
from figureground.models.specs import open_checkpoint
from figureground.ops.resize import crop_and_resize, resize_image
from figureground.runtime.device import create_backend
from figureground.runtime.session_cache import SessionCache
from figureground.segment.interpolation import Reference, create_interpolation_inputs
from figureground.segment.prompted.instances import compute_iou
from figureground.segment.roi import ROI_MARGIN, compute_mask_roi, interpolate_roi
from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Box, Instance
from figureground.training.augmentation import Rng, degrade_image, generate_smooth_noise, jitter_color
from figureground.training.interpolation.recipe import InterpolationRecipe
from figureground.training.msaps.video_samples import fingerprint_videos
from figureground.training.sample_cache import SampleCache
from figureground.training.sample_keys import IMAGE_KEY
from figureground.training.task import Sample

KEYFRAME_STRIDE = 2
"""Every frame whose index is a multiple of this is segmented once, and can be a keyframe."""
MAX_SPAN = 4
"""The maximum distance between two keyframes, in strides."""
LIVE_FRACTION = 0.25
"""The fraction of samples that have only one keyframe."""
MIN_KEYFRAME_IOU = 0.7
"""A keyframe with a lower IoU shows another subject than the true mask, which no interpolation can correct."""
TRANSPOSED_FRACTION = 0.3
"""The guide may have been trained on these videos. On transposed frames it errs as it does on new ones."""
_COARSE_SIZE = 64


class InterpolationDataset:
    """Creates samples from `videos`. Their keyframes are cached, and `seed` distinguishes two splits."""

    def __init__(self, recipe: InterpolationRecipe, videos: Sequence[VideoSequence], seed: int, device: str) -> None:
        checkpoints = [open_checkpoint(name) for name in (recipe.keyframe_model, recipe.guide_model)]
        self._saliency, self._guide = (
            SaliencyPredictor(SessionCache(checkpoint, create_backend(device))) for checkpoint in checkpoints
        )
        self._seed, self._key = seed, (fingerprint_videos(videos), *(checkpoint.digest for checkpoint in checkpoints))
        self._frames = [(video, index) for video in videos for index in video.masks if not index % KEYFRAME_STRIDE]
        cache = SampleCache("interpolation-keyframes", len(self._frames), self._create_keyframe, self._key[:2])
        self._keyframes = cache.populate_cache()
        usable = [index for index in range(len(cache)) if cache[index]["iou"] >= MIN_KEYFRAME_IOU]
        self._pairs = [
            (first, second)
            for position, first in enumerate(usable)
            for second in usable[position + 1 : position + 1 + MAX_SPAN]
            if self._is_labeled_span(first, second)
        ]
        if not self._pairs:
            raise FiguregroundError(
                f"clips must have consecutive frames with masks, on which {recipe.keyframe_model} reaches an IoU of "
                f"{MIN_KEYFRAME_IOU}; got none in {len(videos)} sequences"
            )

    def cache_samples(self, count: int) -> SampleCache:
        """Cache `count` samples of `IMAGE_KEY`, "maps", "distances" and "mask"."""
        return SampleCache("interpolation", count, self._create_sample, (self._key, self._seed)).populate_cache()

    def _is_labeled_span(self, first: int, second: int) -> bool:
        (video, start), (other_video, stop) = self._frames[first], self._frames[second]
        is_short = video is other_video and stop - start <= MAX_SPAN * KEYFRAME_STRIDE
        return is_short and all(index in video.masks for index in range(start, stop))

    def _create_keyframe(self, index: int) -> Sample:
        """Run the crop pass, prompted with a degraded true mask in place of the full-frame pass."""
        (video, frame_index), rng = self._frames[index], np.random.default_rng(index)
        rgb, mask = read_image(video.frames[frame_index]).rgb, video.read_mask(frame_index).astype(np.float32)
        coarse = cv2.GaussianBlur(resize_image(mask, 2 * _COARSE_SIZE, _COARSE_SIZE), (0, 0), 0.7)
        coarse = (coarse * (1.1 + 0.25 * generate_smooth_noise(rng, 16, *coarse.shape))).clip(0, 1)
        instance = self._saliency.predict_crop(rgb, Instance.from_full_frame(coarse, rgb.shape), INPUT_SIZE)
        if instance.image is None:
            return {"iou": np.zeros(())}
        return {
            "iou": np.array(compute_iou(instance.probability, crop_and_resize(instance.roi, mask, INPUT_SIZE))),
            "roi": np.array(instance.roi),
            "probability": instance.probability.astype(np.float16),
            IMAGE_KEY: instance.image,
        }

    def _read_keyframe(self, index: int) -> Instance:
        sample = self._keyframes[index]
        return Instance(Box(*sample["roi"].tolist()), sample["probability"].astype(np.float32), sample[IMAGE_KEY])

    def _create_sample(self, index: int) -> Sample:
        rng = np.random.default_rng([self._seed, index])
        pair = self._pairs[rng.integers(len(self._pairs))]
        (video, start), (_, stop) = (self._frames[keyframe_index] for keyframe_index in pair)
        first, second = map(self._read_keyframe, pair)
        frame_index = int(rng.integers(start + 1, stop))
        rgb = read_image(video.frames[frame_index]).rgb
        references = [Reference(first, frame_index - start), Reference(second, stop - frame_index)]
        roi = interpolate_roi(first.roi, second.roi, (frame_index - start) / (stop - start))
        if rng.random() < LIVE_FRACTION:
            references = references[:1]
            roi = compute_mask_roi(video.read_mask(frame_index - 1), rgb.shape, 2 * ROI_MARGIN) or roi
        axes, color_seed = (1, 0) if rng.random() < TRANSPOSED_FRACTION else (0, 1), rng.integers(2**32)
        is_degraded = rng.random() < 0.25

        def transpose(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values.swapaxes(0, axes[0]))

        def augment_image(image: np.ndarray | None) -> np.ndarray:
            assert image is not None
            shared_rng: Rng = np.random.default_rng(color_seed)
            image = jitter_color(transpose(image), shared_rng, 0.35)
            return degrade_image(image, shared_rng) if is_degraded else image

        references = [
            Reference(replace(item, probability=transpose(item.probability), image=augment_image(item.image)), distance)
            for item, distance in references
        ]
        image = augment_image(crop_and_resize(roi, rgb, INPUT_SIZE))
        _, maps, distances = create_interpolation_inputs(self._guide, image, references)
        mask = transpose(crop_and_resize(roi, video.read_mask(frame_index) * np.uint8(255), INPUT_SIZE))
        return {IMAGE_KEY: image, "maps": maps, "distances": distances, "mask": mask}
