"""The segmentation pipeline: tracking, refinement, temporal smoothing and matting."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from figureground.concurrency import map_ordered
from figureground.errors import FiguregroundError
from figureground.ops.composite import flatten_alpha
from figureground.ops.image_ops import ImageOps
from figureground.segment.confidence import apply_coarse_confidence, estimate_confidence
from figureground.segment.matting import Matting
from figureground.segment.outline_matting import BinaryMatting
from figureground.segment.prompted.base import merge_prompts
from figureground.segment.prompted.instances import resolve_overlaps
from figureground.segment.prompted.refinement import RefinedPromptPredictor
from figureground.segment.refiners.base import Refiner, apply_refiners
from figureground.segment.saliency import SaliencyPredictor
from figureground.segment.scheduling import open_scheduler
from figureground.segment.temporal import smooth_temporally
from figureground.segment.trackers.base import TrackedFrame, Tracker
from figureground.segment.trackers.prompted import PromptTracker
from figureground.structures import (
    Diagnostics,
    Frame,
    FrameReader,
    InferenceSettings,
    Instance,
    IntermediateMaps,
    Prediction,
    Prompt,
)


@dataclass(frozen=True)
class Segmenter:
    """Segments decoded frames. Thread-safe. `assembly.create_segmenter` assembles one from a `ModelSpec`.

    Attributes:
        saliency: Predicts an image's coarse maps.
        image_refiners: Refine those maps. The trackers hold the refiners for video frames.
        automatic_tracker: Used for a video without prompts.
        prompt_predictor: Used for an image with prompts.
        prompt_tracker: Used for a video with prompts.
        matting: Converts each instance of an image to an alpha matte.
        video_matting, prompt_matting: The same for a video without prompts, and for one with prompts.
    """

    saliency: SaliencyPredictor
    image_refiners: Sequence[Refiner]
    automatic_tracker: Tracker
    prompt_predictor: RefinedPromptPredictor
    prompt_tracker: PromptTracker
    matting: Matting
    video_matting: Matting
    prompt_matting: Matting

    @property
    def image_ops(self) -> ImageOps:
        """The full-resolution operations on this segmenter's device."""
        return self.saliency.image_ops

    def segment_image(self, frame: Frame, settings: InferenceSettings) -> Prediction:
        """Segment one image."""
        if settings.predictor == "motion":
            raise FiguregroundError("an image has no motion: predictor must be auto or static, got 'motion'")
        if settings.prompts:
            for prompt in settings.prompts:
                if prompt.frame_index or prompt.time:
                    position = f"time {prompt.time:g}" if prompt.time else f"frame_index {prompt.frame_index}"
                    raise FiguregroundError(f"an image has only frame 0, got a prompt with {position}")
            return self.open_prompt_editor(frame).segment_prompts(settings.prompts, settings.threshold)
        opaque_frame = flatten_alpha(frame)
        maps = self.predict_maps(opaque_frame)
        coarse = Instance.from_full_frame(maps.static, frame.rgb.shape)
        instances = apply_refiners(self.image_refiners, opaque_frame, [coarse], use_depth=True)
        tracked = TrackedFrame(frame, apply_coarse_confidence(instances, maps.static), Diagnostics(maps))
        return create_prediction(self.matting, settings.threshold, tracked)

    def open_prompt_editor(self, frame: Frame, draft: bool = False) -> "PromptEditor":
        """Return an editor for repeated prompts on `frame`. No network runs until it is used.

        With `draft`, it skips the refiners and the matting network, which only move the outline.
        """
        if not draft:
            return PromptEditor(self, frame)
        predictor = replace(self.prompt_predictor, refiners=())
        return PromptEditor(replace(self, prompt_predictor=predictor, matting=BinaryMatting()), frame)

    def segment_video(
        self, frames: Iterable[Frame], settings: InferenceSettings, reader: FrameReader | None = None
    ) -> Generator[Prediction, None, None]:
        """Yield one prediction per frame, in order, with bounded lookahead.

        Args:
            frames: With a `reader`, a lazy iterable that has read nothing yet.
            settings: The options that affect the masks.
            reader: Reads the same video again, to validate late prompts and to track backward from them.
        """
        checkpoint = self.saliency.sessions.checkpoint
        if settings.predictor == "motion" and "motion" not in checkpoint.metadata.trained:
            raise FiguregroundError(f"{checkpoint.path} has no motion predictor: train its stage 2 first")
        with open_scheduler(self.saliency.sessions.backend.device, settings.live) as scheduler:
            if settings.prompts:
                tracked_frames = self.prompt_tracker.track_prompts(frames, settings.prompts, reader, scheduler)
            else:
                tracked_frames = self.automatic_tracker.track_instances(frames, settings, scheduler)
                if self.saliency.config.propagation_decay:
                    tracked_frames = smooth_temporally(tracked_frames, scheduler)
            matting = self.prompt_matting if settings.prompts else self.video_matting
            apply_matting = partial(create_prediction, matting, settings.threshold)
            yield from map_ordered(scheduler.pool, apply_matting, tracked_frames, scheduler.depths.auxiliary)

    def predict_maps(self, opaque_frame: Frame) -> IntermediateMaps:
        """Run stage 1's full-frame pass on an image."""
        static, depth = self.saliency.predict_full_frame(opaque_frame.rgb, self.saliency.config.size)
        return IntermediateMaps(depth, static)


def create_prediction(matting: Matting, threshold: float, tracked: TrackedFrame) -> Prediction:
    """Estimate each instance's alpha matte and confidence."""
    frame = tracked.frame
    alphas = [matting.estimate_alpha(frame, instance, threshold) for instance in tracked.instances]
    if frame.alpha is not None:
        alphas = [cv2.multiply(alpha, frame.alpha, scale=1 / 255) for alpha in alphas]
    instances = tuple(
        replace(instance, confidence=estimate_confidence(instance) if alpha.max() >= 128 else 0.0)
        for instance, alpha in zip(tracked.instances, alphas, strict=True)
    )
    return Prediction(frame, instances, tuple(alphas), tracked.diagnostics)


class PromptEditor:
    """Segments one frame again and again as its prompts change. Thread-safe.

    It caches the frame's encoding, and the result of each instance whose prompts have not changed.
    """

    def __init__(self, segmenter: Segmenter, frame: Frame) -> None:
        self._segmenter, self._frame, self._opaque_frame = segmenter, frame, flatten_alpha(frame)
        self._predict_prompt = segmenter.prompt_predictor.bind_frame(self._opaque_frame)
        self._previous_results: dict[int, tuple[Prompt, Instance]] = {}

    def segment_prompts(self, prompts: Sequence[Prompt], threshold: float = 0.5) -> Prediction:
        """Segment at least one prompt. Their `frame_index` and `time` are ignored."""
        for prompt in prompts:
            prompt.check_bounds(self._frame)
        results = {prompt.instance_id: (prompt, self._get_instance(prompt)) for prompt in merge_prompts(prompts)}
        self._previous_results = results
        instances = resolve_overlaps([instance for _, instance in results.values()])
        tracked = TrackedFrame(self._frame, tuple(instances), Diagnostics(self._maps))
        return create_prediction(self._segmenter.matting, threshold, tracked)

    @cached_property
    def _maps(self) -> IntermediateMaps:
        return self._segmenter.predict_maps(self._opaque_frame)

    def _get_instance(self, prompt: Prompt) -> Instance:
        if result := self._previous_results.get(prompt.instance_id):
            previous, instance = result
            if all(np.array_equal(value, getattr(previous, name)) for name, value in vars(prompt).items()):
                return instance
        return self._predict_prompt(prompt)
