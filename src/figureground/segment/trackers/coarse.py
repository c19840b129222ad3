"""The three stages of MS-APS on a video. They run on keyframes, and their maps are propagated to the other frames."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from figureground.concurrency import map_ordered, pair_with_previous
from figureground.motion.bidirectional import BidirectionalFlow, estimate_bidirectional_flow
from figureground.motion.camera import encode_flow_input
from figureground.motion.flow import FlowEstimator
from figureground.ops.composite import flatten_alpha
from figureground.ops.resize import resize_image
from figureground.runtime.flow import create_flow_estimator
from figureground.segment.refiners.base import Refiner
from figureground.segment.saliency import SaliencyPredictor
from figureground.segment.scheduling import MAX_STAGE_BYTES, Scheduler
from figureground.segment.trackers.live_keyframes import predict_in_background
from figureground.segment.trackers.propagation import KeyframePrediction, propagate_predictions
from figureground.segment.trackers.shots import FrameContext, assign_shot_indices
from figureground.structures import Diagnostics, Frame, InferenceSettings, Instance, IntermediateMaps

KEYFRAME_LOOKAHEAD = 1


class CoarseFrame(NamedTuple):
    """A frame before refinement.

    Attributes:
        context: The frame, with its flow and its position in its shot.
        diagnostics: The propagated maps and the selected predictor.
        probability: The (h, w) float32 map to refine, which covers the frame.
        is_keyframe: New maps from the three stages start at this frame.
    """

    context: FrameContext
    diagnostics: Diagnostics
    probability: np.ndarray
    is_keyframe: bool

    def create_instance(self) -> Instance:
        """Wrap `probability`."""
        return Instance.from_full_frame(self.probability, self.context.frame.rgb.shape)


class CoarsePredictor:
    """Selects the subject of each frame at a low resolution. Thread-safe.

    Args:
        saliency: Stage 1. Its sessions also run stages 2 and 3.
        depth_refiner: Refines the static map of a keyframe that has depth, before the selector reads it.
        keyframe_interval: The number of frames from one keyframe to the next, unless they are too large to buffer.
    """

    def __init__(self, saliency: SaliencyPredictor, depth_refiner: Refiner, keyframe_interval: int) -> None:
        self.saliency, self.depth_refiner, self.keyframe_interval = saliency, depth_refiner, keyframe_interval
        self.sessions, self.config = saliency.sessions, saliency.config

    def predict_frames(
        self, frames: Iterable[Frame], settings: InferenceSettings, scheduler: Scheduler, frame_bytes: int
    ) -> Iterator[CoarseFrame]:
        """Run the three stages on the keyframes, propagate their maps, and select each frame's predictor."""
        decay, interval, (pool, depths) = self.config.propagation_decay, self.keyframe_interval, scheduler
        if interval * frame_bytes > MAX_STAGE_BYTES:
            interval = self.config.keyframe_interval
        contexts = map_ordered(pool, self._create_context, frames, depths.auxiliary)
        estimate_flow = partial(self._estimate_flow, settings.live)
        flows = map_ordered(pool, estimate_flow, pair_with_previous(contexts), depths.auxiliary)
        contexts = assign_shot_indices(flows, settings.live)
        if settings.live and interval > 1:
            keyframes = predict_in_background(contexts, self._predict_maps, interval, pool)
        else:
            keyframes = map_ordered(
                pool, partial(self._predict_if_keyframe, interval), contexts, depths.keyframes * interval
            )
        lookahead = KEYFRAME_LOOKAHEAD if decay and not settings.live else 0
        return map(partial(_select_predictor, settings), propagate_predictions(keyframes, decay, lookahead))

    @cached_property
    def _flow_estimator(self) -> FlowEstimator:
        return create_flow_estimator(self.config.flow, self.sessions.backend.device)

    def _create_context(self, frame: Frame) -> FrameContext:
        opaque_frame = flatten_alpha(frame)
        image = self.saliency.image_ops.resize_to_square(opaque_frame.rgb, self.config.size)
        return FrameContext(frame, opaque_frame, image)

    def _estimate_flow(
        self, live: bool, pair: tuple[FrameContext | None, FrameContext]
    ) -> tuple[FrameContext, BidirectionalFlow | None]:
        previous, current = pair
        if previous is None:
            return current, None
        images, size = (previous.image, current.image), self.config.flow_size
        return current, estimate_bidirectional_flow(*images, self._flow_estimator, size, needs_forward=not live)

    def _predict_if_keyframe(
        self, interval: int, context: FrameContext
    ) -> tuple[FrameContext, KeyframePrediction | None]:
        return context, None if context.index_in_shot % interval else self._predict_maps(context)

    def _predict_maps(self, context: FrameContext) -> KeyframePrediction:
        """Run the three stages. Without flow, the motion map is the static map."""
        config, trained_stages = self.config, self.sessions.checkpoint.metadata.trained
        forward, backward = (field.flow if field else None for field in (context.forward, context.backward))
        has_motion = "motion" in trained_stages and (forward is not None or backward is not None)
        if has_motion:
            flow = encode_flow_input(forward, backward, config.flow_input)
            outputs = self.sessions.run_graph("moving", context.image, flow=flow)
            static, depth = outputs["static"], outputs["depth"]
        else:
            static, depth = self.saliency.predict_full_frame(context.image, config.video_input_size)
        instance = Instance.from_full_frame(static, context.frame.rgb.shape)
        static = self.depth_refiner.refine_instances(context.opaque_frame, [instance])[0].probability
        motion, size = outputs["motion"] if has_motion else static, config.flow_size
        static, motion, depth = (resize_image(maps, size, size) for maps in (static, motion, depth))
        score = float(has_motion)
        if has_motion and "selector" in trained_stages:
            outputs = self.sessions.run_graph("select", context.image, flow=flow, static=static, motion=motion)
            score = float(outputs["score"])
        return KeyframePrediction(np.dstack([static, motion, depth]), score)


def _select_predictor(settings: InferenceSettings, item: tuple[FrameContext, KeyframePrediction]) -> CoarseFrame:
    context, (maps, score, is_keyframe) = item
    static, motion, depth = maps.transpose(2, 0, 1)
    flow = context.forward.flow if context.forward else -context.backward.flow if context.backward else None
    predictor = settings.predictor
    if predictor == "auto":
        predictor = "motion" if score >= 0.5 else "static"
    diagnostics = Diagnostics(IntermediateMaps(depth, static, motion, flow), predictor, float(score))
    return CoarseFrame(context, diagnostics, (static if predictor == "static" else motion).copy(), is_keyframe)
