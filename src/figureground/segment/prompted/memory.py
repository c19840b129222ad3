"""Tracking with SAM 2.1's memory.

The networks run on keyframes, in views: regions of the frame that follow the instances. The frames between two
keyframes are interpolated by optical flow, and the networks run on one of them only where that is unreliable.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from figureground.concurrency import map_ordered
from figureground.models.configs.sam import POINTER_SLOT_COUNT
from figureground.ops.composite import flatten_alpha
from figureground.segment.prompted.base import PromptedFrame, PromptPredictor, PropagatedFrame
from figureground.segment.prompted.instances import fit_roi, is_truncated
from figureground.segment.prompted.refinement import add_tracked_mask, is_complete
from figureground.segment.prompted.sam import Candidate, Encoding, Memory, SamPredictor
from figureground.segment.prompted.views import compute_view, compute_zoom, share_views, widen_view
from figureground.segment.prompted.warping import interpolate_instances, warp_instance
from figureground.segment.scheduling import Scheduler
from figureground.structures import Box, Frame, Instance, Prompt

KEYFRAME_INTERVAL = 4
"""SAM 2.1 was trained on every fourth frame of 24 fps videos."""
MIN_RELIABILITY = 0.88
"""The networks run on a frame between keyframes if its interpolation is less reliable than this."""
MIN_ADJACENT_RELIABILITY = 0.8
"""The same for a frame whose two neighbors are both known."""
MIN_LIVE_RELIABILITY = 0.3
"""The same in live mode, where the reliability is only the flow's confidence."""
MAX_LOCAL_SEARCH_COUNT = 6
"""An absent instance is sought in its last view, besides the whole frame, on this many keyframes."""
MAX_MEMORY_ZOOM = 2.0
"""A prompt whose view magnifies more than this also gets a memory of the whole frame, for finding it there."""


class _Track(NamedTuple):
    """The state of one instance.

    Attributes:
        view: The view for its next keyframe.
        prompted: The memories of its latest prompt, by the zoom of their views.
        recent: The memories of the latest keyframes in which it was present, newest first.
        absence_count: The number of keyframes since it was last present.
    """

    view: Box
    prompted: Mapping[float, Memory]
    recent: tuple[Memory, ...] = ()
    absence_count: int = 0


class _Detection(NamedTuple):
    instance: Instance
    candidate: Candidate
    encoding: Encoding


class _Keyframe(NamedTuple):
    """A keyframe's results.

    Attributes:
        instances: The present instances, as `fit_roi` returns them.
        prompted: The instances that its prompts gave, at their own resolution.
        tracks: The state after the keyframe.
    """

    instances: dict[int, Instance]
    prompted: dict[int, Instance]
    tracks: dict[int, _Track]


class _Interval(NamedTuple):
    """The frames after the keyframe `start`, of which the last is the keyframe `end`."""

    start: _Keyframe
    frames: list[Frame]
    end: _Keyframe


@dataclass(frozen=True)
class MemoryPropagator:
    """A `Propagator` whose state per instance is a fixed number of memories."""

    sam: SamPredictor
    prompt_predictor: PromptPredictor

    def propagate_prompts(self, frames: Iterable[PromptedFrame], scheduler: Scheduler) -> Iterator[PropagatedFrame]:
        if not scheduler.depths.keyframes:
            yield from self._propagate_live(frames)
            return
        intervals = self._process_keyframes(frames)
        for results in map_ordered(scheduler.pool, self._fill_interval, intervals, scheduler.depths.keyframes):
            yield from results

    def _propagate_live(self, frames: Iterable[PromptedFrame]) -> Iterator[PropagatedFrame]:
        keyframe, age = _Keyframe({}, {}, {}), 0
        for frame, prompts in frames:
            rgb, age = flatten_alpha(frame).rgb, age + 1
            if not prompts and age < KEYFRAME_INTERVAL:
                warps = {key: warp_instance(instance, rgb) for key, instance in keyframe.instances.items()}
                if all(warp.reliability >= MIN_LIVE_RELIABILITY for warp in warps.values()):
                    yield frame, {key: warp.instance for key, warp in warps.items()}
                    continue
            keyframe, age = self._process_keyframe(frame, prompts, keyframe), 0
            yield frame, keyframe.instances | keyframe.prompted

    def _process_keyframes(self, frames: Iterable[PromptedFrame]) -> Iterator[_Interval]:
        start = _Keyframe({}, {}, {})
        pending: list[Frame] = []
        for frame, prompts in frames:
            if prompts and pending:  # No interval spans a prompt, so that a correction changes no earlier frame.
                end = self._process_keyframe(pending[-1], (), start)
                yield _Interval(start, pending, end)
                start, pending = end, []
            pending.append(frame)
            if prompts or len(pending) == KEYFRAME_INTERVAL:
                end = self._process_keyframe(frame, prompts, start)
                yield _Interval(start, pending, end)
                start, pending = end, []
        if pending:
            yield _Interval(start, pending, self._process_keyframe(pending[-1], (), start))

    def _process_keyframe(self, frame: Frame, prompts: Sequence[Prompt], previous: _Keyframe) -> _Keyframe:
        frame = flatten_alpha(frame)
        encode_region = cache(partial(self.sam.encode_region, frame.rgb))
        replaced_ids = {prompt.instance_id for prompt in prompts if is_complete(prompt)}
        tracks = {key: track for key, track in previous.tracks.items() if key not in replaced_ids}
        detections = self._detect_instances(frame, tracks, encode_region)
        for key, track in tracks.items():
            if detection := detections.get(key):
                memory = self.sam.encode_memory(detection.encoding, detection.instance, detection.candidate.pointer)
                view = compute_view(detection.instance, frame.rgb.shape, previous.instances.get(key), track.view)
                tracks[key] = _Track(view, track.prompted, (memory, *track.recent)[: POINTER_SLOT_COUNT - 1])
            else:
                tracks[key] = track._replace(absence_count=track.absence_count + 1)
        instances = {key: detection.instance for key, detection in detections.items()}
        if not prompts:
            return _Keyframe(instances, {}, tracks)

        predict_prompt, prompted = self.prompt_predictor.bind_frame(frame), {}
        for prompt in prompts:
            key = prompt.instance_id
            instance = predict_prompt(add_tracked_mask(prompt, instances.pop(key, None), frame.rgb.shape))
            if fitted := fit_roi(instance, frame.rgb):
                prompted[key], instances[key] = instance, fitted
                tracks[key] = _Track(compute_view(fitted, frame.rgb.shape), {})
            elif key in previous.tracks:
                # The prompt rejects what was tracked, so only the earlier prompt still describes the instance.
                tracks[key] = previous.tracks[key]._replace(recent=(), absence_count=MAX_LOCAL_SEARCH_COUNT + 1)
        full_view = Box.from_shape(frame.rgb.shape)
        for key, view in share_views({key: tracks[key].view for key in instances}, frame.rgb.shape).items():
            if key in prompted:
                views = [view, full_view] if compute_zoom(view, frame.rgb.shape) > MAX_MEMORY_ZOOM else [view]
                memories = {
                    compute_zoom(roi, frame.rgb.shape): self.sam.encode_prompt_memory(encode_region(roi), prompted[key])
                    for roi in views
                }
                tracks[key] = tracks[key]._replace(prompted=memories)
        return _Keyframe(instances, prompted, tracks)

    def _detect_instances(
        self, frame: Frame, tracks: Mapping[int, _Track], encode_region: Callable[[Box], Encoding]
    ) -> dict[int, _Detection]:
        """Seek each instance in its view, in a wider one if it extends past that, and in the frame if it is absent."""
        shape = frame.rgb.shape
        full_view, detections = Box.from_shape(shape), {}
        views = {
            key: track.view if track.absence_count <= MAX_LOCAL_SEARCH_COUNT else full_view
            for key, track in tracks.items()
        }
        for key, view in share_views(views, shape).items():
            track = tracks[key]
            while True:
                encoding, zoom = encode_region(view), compute_zoom(view, shape)
                nearest_zoom = min(track.prompted, key=lambda other: max(other / zoom, zoom / other))
                candidate = self.sam.find_instance(encoding, track.prompted[nearest_zoom], track.recent)
                instance = candidate.create_instance(key, frame.rgb) if candidate.presence > 0 else None
                if instance:
                    detections[key] = _Detection(instance, candidate, encoding)
                if view == full_view or (instance and not is_truncated(candidate.logit + 0.5, view, shape)):
                    break
                view = widen_view(view, shape) if instance else full_view
        return detections

    def _fill_interval(self, interval: _Interval) -> list[PropagatedFrame]:
        start, frames, end = interval
        # The newest memories are those of the two keyframes that enclose the interval.
        tracks = {key: end.tracks[key] for key in start.tracks if key in start.instances | end.instances}
        between = self._fill_between(start.instances, frames[:-1], end.instances, tracks)
        return list(zip(frames, [*between, end.instances | end.prompted], strict=True))

    def _fill_between(
        self, before: dict[int, Instance], frames: list[Frame], after: dict[int, Instance], tracks: dict[int, _Track]
    ) -> list[dict[int, Instance]]:
        """Return the instances of `frames`, by recursive bisection, from those of the frames on both sides."""
        if not frames:
            return []
        index = len(frames) // 2
        frame, fraction = flatten_alpha(frames[index]), (index + 1) / (len(frames) + 1)
        min_reliability = MIN_RELIABILITY if len(frames) > 1 else MIN_ADJACENT_RELIABILITY
        instances, unresolved_tracks = {}, {}
        for key, track in tracks.items():
            ends = [known[key] for known in (before, after) if key in known]
            if len(ends) == 2:
                instance, reliability = interpolate_instances(ends[0], ends[1], fraction, frame.rgb)
                if reliability >= min_reliability:
                    instances[key] = instance
                    continue
            views = [compute_view(end, frame.rgb.shape) for end in ends] or [track.view]
            unresolved_tracks[key] = track._replace(view=views[0].union(views[-1]), absence_count=0)
        encode_region = cache(partial(self.sam.encode_region, frame.rgb))
        detections = self._detect_instances(frame, unresolved_tracks, encode_region)
        instances |= {key: detection.instance for key, detection in detections.items()}
        return [
            *self._fill_between(before, frames[:index], instances, tracks),
            instances,
            *self._fill_between(instances, frames[index + 1 :], after, tracks),
        ]
