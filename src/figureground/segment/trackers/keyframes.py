"""Runs the crop pass on as few frames as possible.

With an interpolator, the crop pass runs where the three stages did, and on each frame that cannot be interpolated
reliably. Without one, it runs on every frame.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from figureground.concurrency import map_ordered, pair_with_previous
from figureground.segment.interpolation import MaskInterpolator, Reference
from figureground.segment.prompted.instances import compute_bounds
from figureground.segment.refiners.base import Refiner
from figureground.segment.roi import ROI_MARGIN, expand_with_margin, interpolate_roi
from figureground.segment.scheduling import Scheduler
from figureground.segment.trackers.coarse import CoarseFrame
from figureground.segment.trackers.persistence import SubjectGuard
from figureground.structures import Instance

MIN_RELIABILITY = 0.82
"""A frame whose interpolation is less reliable than this becomes a keyframe. In live mode, the next frame does."""
MIN_LIVE_RELIABILITY = 0.6
"""In live mode, a frame whose interpolation is less reliable than this waits for its own crop pass."""
MAX_LIVE_DISTANCE = 7
"""The most frames that follow a live keyframe before the next. The interpolation network was trained on no more."""
LIVE_ROI_MARGIN = 2 * ROI_MARGIN
"""The context around the previous frame's subject, for one frame of motion. The ROI also covers the keyframe's."""

SubjectFrame = tuple[CoarseFrame, Instance]


class _Interval(NamedTuple):
    """The frames after one keyframe, up to and including the next, and that keyframe's subject."""

    frames: list[CoarseFrame]
    end: Instance


@dataclass(frozen=True)
class KeyframeRefiner:
    """Refines a video's coarse maps. Thread-safe."""

    crop_refiner: Refiner
    interpolator: MaskInterpolator | None

    def refine_frames(self, frames: Iterable[CoarseFrame], live: bool, scheduler: Scheduler) -> Iterator[SubjectFrame]:
        """Yield each frame with its subject, in order."""
        guard, (pool, depths) = SubjectGuard(self._run_crop_pass), scheduler
        if self.interpolator and live:
            yield from self._refine_live(self.interpolator, frames, guard)
            return
        groups = _group_by_keyframe(frames) if self.interpolator else ([frame] for frame in frames)
        end_depth, fill_depth = (depths.keyframes, depths.intervals) if self.interpolator else (depths.refinement, 0)
        intervals = (
            _Interval(*guard.check_subject(*interval))
            for interval in map_ordered(pool, self._create_interval, groups, end_depth)
        )
        spans = pair_with_previous(intervals)
        starts = ((previous and previous.end, interval) for previous, interval in spans)
        for results in map_ordered(pool, self._fill_interval, starts, fill_depth):
            while results:  # Releases each frame once it is consumed.
                yield results.pop(0)

    def _run_crop_pass(self, frame: CoarseFrame) -> Instance:
        (instance,) = self.crop_refiner.refine_instances(frame.context.opaque_frame, [frame.create_instance()])
        return self.interpolator.resize_keyframe(instance) if self.interpolator else instance

    def _create_interval(self, frames: list[CoarseFrame]) -> _Interval:
        return _Interval(frames, self._run_crop_pass(frames[-1]))

    def _fill_interval(self, item: tuple[Instance | None, _Interval]) -> list[SubjectFrame]:
        """Interpolate each frame from its nearest keyframes. The middle frames come first, as they may become ones."""
        start, (frames, end) = item
        keyframes = {-1: start, len(frames) - 1: end}
        instances = {len(frames) - 1: end}
        for index in _list_bisection_order(-1, len(frames) - 1):
            before, after = max(key for key in keyframes if key < index), min(key for key in keyframes if key > index)
            first, second, reliability = keyframes[before], keyframes[after], 0.0
            if self.interpolator and _has_crop(first) and _has_crop(second):
                assert first and second
                instances[index], reliability = self.interpolator.estimate_instance(
                    frames[index].context.opaque_frame.rgb,
                    interpolate_roi(first.roi, second.roi, (index - before) / (after - before)),
                    [Reference(first, index - before), Reference(second, after - index)],
                )
            if reliability < MIN_RELIABILITY:
                keyframes[index] = instances[index] = self._run_crop_pass(frames[index])
        results = [(frame, instances[index]) for index, frame in enumerate(frames)]
        frames.clear()
        return results

    def _refine_live(
        self, interpolator: MaskInterpolator, frames: Iterable[CoarseFrame], guard: SubjectGuard
    ) -> Iterator[SubjectFrame]:
        keyframe: Instance | None = None
        instance: Instance | None = None
        pending: list[CoarseFrame] = []
        reliability = 0.0
        for frame in frames:
            pending = [*pending, frame] if frame.context.backward else [frame]
            is_due = frame.is_keyframe or len(pending) > MAX_LIVE_DISTANCE or reliability < MIN_RELIABILITY
            bounds = compute_bounds(instance) if instance and _has_crop(keyframe) else None
            if not is_due and keyframe and bounds is not None:
                rgb = frame.context.opaque_frame.rgb
                roi = expand_with_margin(bounds, rgb.shape, LIVE_ROI_MARGIN).union(keyframe.roi)
                instance, reliability = interpolator.estimate_instance(rgb, roi, [Reference(keyframe, len(pending))])
                if reliability >= MIN_LIVE_RELIABILITY:
                    yield frame, instance
                    continue
            (*_, frame), instance = guard.check_subject(pending, self._run_crop_pass(frame))
            keyframe, pending, reliability = instance, [], 1.0
            yield frame, instance


def _has_crop(instance: Instance | None) -> bool:
    """Return whether the crop pass ran, which it does unless the coarse map is empty."""
    return instance is not None and instance.image is not None


def _group_by_keyframe(frames: Iterable[CoarseFrame]) -> Iterator[list[CoarseFrame]]:
    """Split `frames` after each keyframe, and after each shot's last frame."""
    group: list[CoarseFrame] = []
    for frame in frames:
        group.append(frame)
        if frame.is_keyframe or frame.context.forward is None:
            yield group
            group = []


def _list_bisection_order(start: int, stop: int) -> list[int]:
    """Return the integers between `start` and `stop`: the middle one, then those of each half in the same order."""
    if stop - start < 2:
        return []
    middle = (start + stop) // 2
    return [middle, *_list_bisection_order(start, middle), *_list_bisection_order(middle, stop)]
