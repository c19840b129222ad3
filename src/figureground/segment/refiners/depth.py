"""Refinement with a sensor's depth map, by DRLF and by the geometry of metric depth."""

from collections.abc import Sequence

from figureground.models.configs.drlf import DrlfConfig
from figureground.ops.depth import normalize_depth
from figureground.ops.logit import compute_logit, compute_sigmoid
from figureground.ops.resize import paste_into_frame, reduce_image, resize_image
from figureground.run_warnings import report_warning
from figureground.runtime.session_cache import SessionCache
from figureground.segment.refiners.geometry import apply_support_plane
from figureground.structures import DepthMap, Frame, Instance

MAX_PRIOR_SIZE = 1024
"""The maximum length in pixels of the prior's longer side, and so of the refined map's."""


class DepthRefiner:
    """Runs DRLF with each instance's map as the prior, then separates the result from its support plane.

    It leaves a frame without usable depth unchanged.

    Args:
        sessions: Those of a DRLF checkpoint.
        selects_objects: The support plane may add other objects. False for a subject that a prompt or motion selected.
    """

    def __init__(self, sessions: SessionCache, selects_objects: bool = True) -> None:
        self.sessions, self.selects_objects = sessions, selects_objects
        self.input_size = DrlfConfig.from_stored(sessions.checkpoint.metadata.config).size

    def refine_instances(self, frame: Frame, instances: Sequence[Instance]) -> list[Instance]:
        if frame.depth is None:
            return list(instances)
        return [self._refine_instance(frame, frame.depth, instance) for instance in instances]

    def _refine_instance(self, frame: Frame, depth: DepthMap, instance: Instance) -> Instance:
        rgb = frame.rgb
        scale, size = min(1, MAX_PRIOR_SIZE / max(rgb.shape[:2])), self.input_size
        width, height = (max(1, round(length * scale)) for length in rgb.shape[1::-1])
        probability = paste_into_frame(instance, rgb.shape, width, height)
        prior = resize_image(probability, size, size)
        if (normalized_depth := normalize_depth(depth, prior)) is None:
            # A video's frames have a duration. They share one message, which is logged once.
            name = "a depth map" if frame.duration or not frame.depth_path else frame.depth_path
            report_warning("depth_unused", f"{name} is empty or constant, so only color is used")
            return instance
        image = reduce_image(rgb, size, size)
        outputs = self.sessions.run_graph("rgbd", image, nearness=normalized_depth, prior=compute_logit(prior))
        gain, shift = (resize_image(outputs[name], width, height) for name in ("gain", "shift"))
        logit = apply_support_plane(gain * compute_logit(probability) + shift, rgb, depth, self.selects_objects)
        return Instance.from_full_frame(compute_sigmoid(logit), rgb.shape, instance.instance_id)
