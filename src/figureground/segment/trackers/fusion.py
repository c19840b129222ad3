"""Fuses the automatic masks with those of SAM 2.1's memory, which is seeded where the automatic mask is surest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from figureground.ops.composite import flatten_alpha
from figureground.ops.resize import crop_and_resize
from figureground.segment.confidence import estimate_confidence
from figureground.segment.prompted.base import Propagator
from figureground.segment.prompted.instances import render_mask, resample_instance
from figureground.segment.scheduling import Scheduler
from figureground.segment.trackers.base import TrackedFrame, Tracker
from figureground.structures import Frame, InferenceSettings, Instance, Prompt

WINDOW_LENGTH = 32
"""Each window of at most this many frames of a shot has its own seed."""
MIN_SEED_CONFIDENCE = 0.5
"""A window whose surest mask has a lower confidence has no clear subject, and is left unchanged."""
CONFIDENCE_DROP_RANGE = (0.15, 0.45)
"""The memory's weight rises from 0 to 1 as a frame's confidence falls this far below the seed's. A sure automatic mask
has the better outline, and may show a subject that has just entered."""


@dataclass(frozen=True)
class MemoryFusionTracker:
    """A `Tracker` that corrects `tracker` with `propagator`. It needs later frames, so not in live mode."""

    tracker: Tracker
    propagator: Propagator

    def track_instances(
        self, frames: Iterable[Frame], settings: InferenceSettings, scheduler: Scheduler
    ) -> Iterator[TrackedFrame]:
        tracked_frames = self.tracker.track_instances(frames, settings, scheduler)
        if settings.live:
            yield from tracked_frames
            return
        for window in _split_into_windows(tracked_frames):
            yield from self._fuse_window(window, scheduler)

    def _fuse_window(self, window: Sequence[TrackedFrame], scheduler: Scheduler) -> Sequence[TrackedFrame]:
        instances = [tracked.instances[0] for tracked in window]
        confidences = [estimate_confidence(instance) for instance in instances]
        seed_index = int(np.argmax(confidences))
        mask = render_mask(instances[seed_index], window[0].frame.rgb.shape)
        # The memory has no depth input, so it would undo what depth revealed.
        if confidences[seed_index] < MIN_SEED_CONFIDENCE or not mask.any() or window[0].frame.depth is not None:
            return window
        fused = list(window)
        weights = np.interp(np.subtract(confidences[seed_index], confidences), CONFIDENCE_DROP_RANGE, (0, 1))
        first_index, last_index = (extreme([seed_index, *np.flatnonzero(weights)]) for extreme in (min, max))
        for indices in (range(seed_index, first_index - 1, -1), range(seed_index, last_index + 1)):
            prompted = ((window[index].frame, [Prompt(mask=mask)] * (index == seed_index)) for index in indices)
            results = self.propagator.propagate_prompts(prompted, scheduler) if len(indices) > 1 else ()
            for index, (frame, remembered) in zip(indices, results, strict=False):
                if weights[index] and remembered:
                    instance = _blend_instances(frame, instances[index], remembered[1], float(weights[index]))
                    fused[index] = replace(window[index], instances=(instance,))
        return fused


def _blend_instances(frame: Frame, automatic: Instance, remembered: Instance, weight: float) -> Instance:
    """Return the mean of two instances of `frame`, in which `remembered` has `weight`."""
    roi = remembered.roi if automatic.image is None else automatic.roi.union(remembered.roi)
    size = max(len(automatic.probability), len(remembered.probability))
    automatic_map, remembered_map = (resample_instance(instance, roi, size) for instance in (automatic, remembered))
    image = crop_and_resize(roi, flatten_alpha(frame).rgb, size)
    return replace(
        automatic, roi=roi, probability=automatic_map + weight * (remembered_map - automatic_map), image=image
    )


def _split_into_windows(frames: Iterable[TrackedFrame]) -> Iterator[list[TrackedFrame]]:
    window: list[TrackedFrame] = []
    for tracked in frames:
        if window and (tracked.is_shot_start or len(window) == WINDOW_LENGTH):
            yield window
            window = []
        window.append(tracked)
    if window:
        yield window
