"""Automatic subject selection in a video, by MS-APS."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from figureground.concurrency import map_ordered
from figureground.segment.confidence import apply_coarse_confidence
from figureground.segment.prompted.refinement import refine_conservatively
from figureground.segment.refiners.base import Refiner, apply_refiners
from figureground.segment.scheduling import Scheduler
from figureground.segment.trackers.base import TrackedFrame
from figureground.segment.trackers.coarse import CoarsePredictor
from figureground.segment.trackers.keyframes import KeyframeRefiner, SubjectFrame
from figureground.structures import Frame, InferenceSettings


@dataclass(frozen=True)
class AutomaticTracker:
    """A `Tracker` that takes no prompts.

    Attributes:
        coarse_predictor: Selects the subject.
        keyframe_refiner: Applies the crop pass, or interpolates its results.
        live_keyframe_refiner: The same in live mode, where a large crop would delay its frame.
        refiners: Run after that on every frame.
        outline_refiner: Refines the outline of a moving subject in a frame that has depth.
    """

    coarse_predictor: CoarsePredictor
    keyframe_refiner: KeyframeRefiner
    live_keyframe_refiner: KeyframeRefiner
    refiners: Sequence[Refiner]
    outline_refiner: Refiner

    def track_instances(
        self, frames: Iterable[Frame], settings: InferenceSettings, scheduler: Scheduler
    ) -> Iterator[TrackedFrame]:
        frames = iter(frames)
        if (first_frame := next(frames, None)) is None:
            return
        frame_bytes = first_frame.rgb.nbytes
        scheduler = scheduler.limit_buffering(frame_bytes * self.coarse_predictor.keyframe_interval)
        has_later_networks = len(self.refiners) > 1 or first_frame.depth is not None
        frames = chain(iter([first_frame]), frames)
        del first_frame  # Nothing may keep it for the whole video.
        coarse_frames = self.coarse_predictor.predict_frames(frames, settings, scheduler, frame_bytes)
        keyframe_refiner = self.live_keyframe_refiner if settings.live else self.keyframe_refiner
        subjects = keyframe_refiner.refine_frames(coarse_frames, settings.live, scheduler)
        prefetch_depth = scheduler.depths.refinement if has_later_networks else 0
        yield from map_ordered(scheduler.pool, self._apply_refiners, subjects, prefetch_depth)

    def _apply_refiners(self, item: SubjectFrame) -> TrackedFrame:
        (context, diagnostics, _, _), instance = item
        frame, is_static = context.opaque_frame, diagnostics.predictor == "static"
        # The crop pass has no depth input, so DRLF runs after it. Without one, DRLF on the keyframes suffices.
        use_depth = is_static and bool(self.coarse_predictor.config.crop_size)
        instances = apply_refiners(self.refiners, frame, [instance], use_depth)
        if not is_static and frame.depth is not None:
            # DRLF knows nothing of motion, and could replace the moving subject with a salient one.
            instances = tuple(refine_conservatively(self.outline_refiner, frame, item) for item in instances)
        selected_map = diagnostics.sources.static if is_static else diagnostics.sources.motion
        assert selected_map is not None
        instances = apply_coarse_confidence(instances, selected_map)
        return TrackedFrame(context.frame, instances, diagnostics, context.backward is None)
