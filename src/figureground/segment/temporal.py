"""Motion-compensated temporal smoothing of refined probability maps, which removes flicker without ghosting."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from figureground.concurrency import map_ordered, pair_with_previous
from figureground.motion.bidirectional import FlowField, compute_flow_confidence, compute_photometric_error
from figureground.motion.flow import estimate_dis_flow
from figureground.ops.warp import warp_backward
from figureground.segment.scheduling import Scheduler
from figureground.segment.trackers.base import TrackedFrame
from figureground.structures import Instance

TEMPORAL_BLEND_WEIGHT = 0.5
"""The weight of the previous frame's smoothed map where the photometric error is 0."""
PHOTOMETRIC_ERROR_SCALE = 10
"""The photometric error, in gray levels, at which that weight has fallen to 1/e of its maximum."""


def smooth_temporally(frames: Iterable[TrackedFrame], scheduler: Scheduler) -> Iterator[TrackedFrame]:
    """Blend each instance's map with its warped map from the previous frame, where the two crops match."""
    previous_maps: dict[int, np.ndarray] = {}
    pairs = pair_with_previous(frames)
    for tracked, fields in map_ordered(scheduler.pool, _estimate_crop_flows, pairs, scheduler.depths.auxiliary):
        instances = tuple(
            _blend_with_previous(instance, previous_maps[instance.instance_id], fields[instance.instance_id])
            if instance.instance_id in fields
            else instance
            for instance in tracked.instances
        )
        previous_maps = {instance.instance_id: instance.probability for instance in instances}
        yield replace(tracked, instances=instances)


def _estimate_crop_flows(pair: tuple[TrackedFrame | None, TrackedFrame]) -> tuple[TrackedFrame, dict[int, FlowField]]:
    """Return the current frame, and by instance id the flow from each crop to the previous frame's crop."""
    previous, current = pair
    if previous is None or current.is_shot_start:
        return current, {}
    previous_images, fields = {instance.instance_id: instance.image for instance in previous.instances}, {}
    for instance in current.instances:
        image, previous_image = instance.image, previous_images.get(instance.instance_id)
        if image is not None and previous_image is not None and image.shape == previous_image.shape:
            flow = estimate_dis_flow(image, previous_image, stride=6)
            error = compute_photometric_error(image, previous_image, flow)
            fields[instance.instance_id] = FlowField(flow, compute_flow_confidence(error, PHOTOMETRIC_ERROR_SCALE))
    return current, fields


def _blend_with_previous(instance: Instance, previous_map: np.ndarray, field: FlowField) -> Instance:
    difference = warp_backward(previous_map, field.flow) - instance.probability
    return replace(instance, probability=instance.probability + TEMPORAL_BLEND_WEIGHT * field.confidence * difference)
