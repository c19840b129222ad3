"""Assembles a `Segmenter` from a `ModelSpec`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from figureground.models.checkpoint import Checkpoint
from figureground.models.specs import ModelSpec
from figureground.runtime.device import create_backend, select_device
from figureground.runtime.session_cache import SessionCache
from figureground.segment.interpolation import MaskInterpolator
from figureground.segment.matting import IMAGE_SCALES, VIDEO_SCALES, Matting, NetworkMatting
from figureground.segment.outline_matting import OutlineMatting
from figureground.segment.pipeline import Segmenter
from figureground.segment.prompted.base import PromptPredictor, Propagator
from figureground.segment.prompted.flow import FlowPropagator, SaliencyPromptPredictor
from figureground.segment.prompted.memory import MemoryPropagator
from figureground.segment.prompted.refinement import RefinedPromptPredictor
from figureground.segment.prompted.sam import SamPredictor
from figureground.segment.prompted.sam_prompts import SamPromptPredictor
from figureground.segment.ramp_matting import LogitRampMatting
from figureground.segment.refiners.base import Refiner
from figureground.segment.refiners.crop import CropRefiner
from figureground.segment.refiners.depth import DepthRefiner
from figureground.segment.refiners.sam import SamRefiner
from figureground.segment.roi import ROI_MARGIN, WIDE_ROI_MARGIN
from figureground.segment.saliency import SaliencyPredictor
from figureground.segment.trackers.automatic import AutomaticTracker
from figureground.segment.trackers.base import Tracker
from figureground.segment.trackers.coarse import CoarsePredictor
from figureground.segment.trackers.fusion import MemoryFusionTracker
from figureground.segment.trackers.keyframes import KeyframeRefiner
from figureground.segment.trackers.prompted import PromptTracker

REFINER_FACTORIES: dict[str, Callable[[SaliencyPredictor, DepthRefiner], Refiner]] = {
    "depth": lambda _saliency, depth_refiner: depth_refiner,
    "sam": lambda saliency, _depth_refiner: SamRefiner(saliency.sessions),
}
"""The refiners that a `ModelSpec` can name. Each takes the model's shared parts."""


def create_segmenter(spec: ModelSpec, device: str = "auto") -> Segmenter:
    """Assemble the segmenter of `spec` on `device`. Its graphs are loaded on first use."""
    open_checkpoint = cache(Checkpoint)
    open_checkpoint(spec.primary_checkpoint).verify_digest()
    backend = create_backend(select_device(device))

    def open_sessions(path: Path) -> SessionCache:
        return SessionCache(open_checkpoint(path), backend)

    saliency = SaliencyPredictor(open_sessions(spec.checkpoint))
    depth_refiner = DepthRefiner(open_sessions(spec.depth_checkpoint))
    outline_refiner = DepthRefiner(depth_refiner.sessions, selects_objects=False)
    refiners = [REFINER_FACTORIES[name](saliency, depth_refiner) for name in spec.refiners]
    config = saliency.config
    live_crop_refiner = CropRefiner(saliency, config.video_input_size, ROI_MARGIN)
    crop_refiner = CropRefiner(saliency, config.size, ROI_MARGIN) if spec.has_full_size_crops else live_crop_refiner
    interpolator, keyframe_interval = None, config.keyframe_interval
    if spec.guide_checkpoint:
        guide = SaliencyPredictor(open_sessions(spec.guide_checkpoint))
        interpolator = MaskInterpolator(guide, open_sessions(spec.interpolation_checkpoint))
        keyframe_interval *= 2
    image_crop_refiner = CropRefiner(saliency, config.size, WIDE_ROI_MARGIN)
    prompt_predictor, propagator = _create_prompt_engine(spec, saliency, image_crop_refiner)
    matting_sessions = open_sessions(spec.matting_checkpoint)
    has_network = spec.video_matting == "network"
    video_matting: Matting = NetworkMatting(matting_sessions, VIDEO_SCALES) if has_network else LogitRampMatting()
    automatic_tracker: Tracker = AutomaticTracker(
        CoarsePredictor(saliency, depth_refiner, keyframe_interval),
        KeyframeRefiner(crop_refiner, interpolator),
        KeyframeRefiner(live_crop_refiner, interpolator),
        refiners,
        outline_refiner,
    )
    if spec.fuses_memory:
        automatic_tracker = MemoryFusionTracker(automatic_tracker, propagator)
    return Segmenter(
        saliency,
        # Depth first corrects which objects the crop pass reads, and then that pass's result.
        [depth_refiner, image_crop_refiner, *refiners],
        automatic_tracker,
        RefinedPromptPredictor(prompt_predictor, [image_crop_refiner, outline_refiner]),
        PromptTracker(propagator, outline_refiner),
        NetworkMatting(matting_sessions, IMAGE_SCALES),
        OutlineMatting(video_matting, widens_for_close_ups=True) if has_network else video_matting,
        OutlineMatting(video_matting),
    )


def _create_prompt_engine(
    spec: ModelSpec, saliency: SaliencyPredictor, crop_refiner: Refiner
) -> tuple[PromptPredictor, Propagator]:
    """Return the predictor of prompts, without refiners, and the propagator."""
    predictor: PromptPredictor
    if spec.prompt_engine == "flow":
        predictor = SaliencyPromptPredictor(saliency)
        return predictor, FlowPropagator(saliency, RefinedPromptPredictor(predictor, [crop_refiner]))
    sam = SamPredictor(saliency.sessions)
    predictor = SamPromptPredictor(sam, saliency)
    return predictor, MemoryPropagator(sam, RefinedPromptPredictor(predictor, [crop_refiner]))
