"""Tracking of prompted instances: forward from each prompt, and backward from each instance's first."""

import pickle
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from figureground.concurrency import map_ordered
from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.ops.composite import flatten_alpha
from figureground.ops.resize import crop_and_resize, paste_into_frame
from figureground.run_warnings import report_warning
from figureground.segment.prompted.base import PromptedFrame, PropagatedFrame, Propagator, merge_prompts
from figureground.segment.prompted.instances import MAP_SIZE, create_empty_instance, resolve_overlaps
from figureground.segment.prompted.refinement import refine_conservatively
from figureground.segment.refiners.base import Refiner
from figureground.segment.scheduling import Scheduler
from figureground.segment.trackers.base import TrackedFrame
from figureground.structures import Diagnostics, Frame, FrameReader, Instance, IntermediateMaps, Prompt

REVERSAL_BUFFER_BYTES = 2**28
"""The backward pass reverses the video in chunks of at most this size."""
MAX_REVERSAL_FRAME_COUNT = 64
DIAGNOSTIC_MAP_SIZE = 160
_TIME_TOLERANCE = 1e-6  # seconds


@dataclass(frozen=True)
class PromptTracker:
    """Runs `propagator` in both directions, and `depth_refiner` on each frame that has a depth map."""

    propagator: Propagator
    depth_refiner: Refiner

    def track_prompts(
        self, frames: Iterable[Frame], prompts: Sequence[Prompt], reader: FrameReader | None, scheduler: Scheduler
    ) -> Iterator[TrackedFrame]:
        """Yield one `TrackedFrame` per frame, with every prompted instance. `reader` reads the same video again."""
        is_any_late = any(prompt.frame_index or prompt.time for prompt in prompts)
        reader = reader if reader and is_any_late and reader.make_repeatable() else None
        frames = iter(frames)
        if (first_frame := next(frames, None)) is None:
            return
        prompts = [_locate_prompt(prompt, first_frame, reader) for prompt in prompts]
        instance_ids = sorted({prompt.instance_id for prompt in prompts})
        initial_ids = {prompt.instance_id for prompt in prompts if _is_due(prompt, first_frame)}
        late_prompts = [prompt for prompt in prompts if prompt.instance_id not in initial_ids]
        forward = self.propagator.propagate_prompts(_attach_prompts(chain([first_frame], frames), prompts), scheduler)
        with tempfile.TemporaryFile() as stack:
            if late_prompts and reader:
                self._track_backward(late_prompts, first_frame, reader, scheduler, stack)
                forward = _merge_backward_results(forward, stack)
            elif late_prompts:
                report_warning(
                    "no_backward_tracking",
                    "the source can be read only once, so an instance is empty before its first prompt",
                )
            finish_frame = partial(self._finish_frame, instance_ids)
            yield from map_ordered(scheduler.pool, finish_frame, forward, scheduler.depths.auxiliary)

    def _track_backward(
        self, prompts: Sequence[Prompt], first_frame: Frame, reader: FrameReader, scheduler: Scheduler, stack: IO[bytes]
    ) -> None:
        """Push each frame's instances, before their first prompts, onto the file `stack`, last frame first."""
        first_indices = {
            key: min(prompt.frame_index for prompt in prompts if prompt.instance_id == key)
            for key in {prompt.instance_id for prompt in prompts}
        }
        prompts = [prompt for prompt in prompts if prompt.frame_index == first_indices[prompt.instance_id]]
        frames = (
            (frame, merge_prompts(prompt for prompt in prompts if prompt.frame_index == frame.index))
            for frame in _read_reversed(reader, first_frame, max(first_indices.values()) + 1)
        )
        for frame, instances in self.propagator.propagate_prompts(frames, scheduler):
            stored = [
                replace(instance, probability=instance.probability.astype(np.float16), image=None)
                for key, instance in instances.items()
                if frame.index < first_indices[key]
            ]
            record = pickle.dumps((frame.index, stored))
            with wrap_write_errors(f"a temporary file in {tempfile.gettempdir()}"):
                stack.write(record + len(record).to_bytes(8))
                stack.flush()

    def _finish_frame(self, instance_ids: Sequence[int], item: PropagatedFrame) -> TrackedFrame:
        frame, present = item
        instances = [present.get(key) or create_empty_instance(key) for key in instance_ids]
        if frame.depth is not None:
            opaque_frame = flatten_alpha(frame)
            instances = [refine_conservatively(self.depth_refiner, opaque_frame, instance) for instance in instances]
        size = DIAGNOSTIC_MAP_SIZE
        union = np.maximum.reduce([paste_into_frame(instance, frame.rgb.shape, size, size) for instance in instances])
        diagnostics = Diagnostics(IntermediateMaps(np.zeros_like(union), union))
        return TrackedFrame(frame, tuple(resolve_overlaps(instances)), diagnostics)


def _is_due(prompt: Prompt, frame: Frame) -> bool:
    """Return whether the prompt's frame is `frame` or an earlier one."""
    if prompt.time is None:
        return prompt.frame_index <= frame.index
    start = float(frame.source_timestamp)
    return prompt.time < max(start + float(frame.duration) - _TIME_TOLERANCE, start + _TIME_TOLERANCE)


def _locate_prompt(prompt: Prompt, first_frame: Frame, reader: FrameReader | None) -> Prompt:
    """Validate a prompt as far as the source allows. If `reader` is given, replace its time with a frame index."""
    prompt.check_bounds(first_frame)
    if prompt.time is None and prompt.frame_index < first_frame.index:
        raise FiguregroundError(
            f"the prompt on frame {prompt.frame_index} is before the first frame that is read, {first_frame.index}"
        )
    if _is_due(prompt, first_frame):
        return replace(prompt, frame_index=first_frame.index, time=None)
    if reader is None:
        return prompt
    try:
        frame = reader.read_frame(prompt.frame_index) if prompt.time is None else reader.read_frame(time=prompt.time)
    except FiguregroundError as error:
        raise FiguregroundError(f"cannot apply the prompt for instance {prompt.instance_id}: {error}") from error
    return replace(prompt, frame_index=frame.index, time=None)


def _attach_prompts(frames: Iterable[Frame], prompts: Sequence[Prompt]) -> Iterator[PromptedFrame]:
    for frame in frames:
        yield frame, merge_prompts(prompt for prompt in prompts if _is_due(prompt, frame))
        prompts = [prompt for prompt in prompts if not _is_due(prompt, frame)]
    if prompts:
        position = f"on frame {prompts[0].frame_index}" if prompts[0].time is None else f"at {prompts[0].time:g} s"
        raise FiguregroundError(f"the prompt {position} is after the last frame, {frame.index}")


def _read_reversed(reader: FrameReader, first_frame: Frame, stop_index: int) -> Iterator[Frame]:
    chunk_size = min(max(1, REVERSAL_BUFFER_BYTES // first_frame.rgb.nbytes), MAX_REVERSAL_FRAME_COUNT)
    for stop in range(stop_index, first_frame.index, -chunk_size):
        with closing(reader.read_frame_range(max(first_frame.index, stop - chunk_size), stop)) as frames:
            chunk = deque(replace(frame, source_pixels=None) for frame in frames)
        while chunk:
            yield chunk.pop()


def _pop_records(stack: IO[bytes]) -> Iterator[tuple[int, list[Instance]]]:
    position = stack.tell()
    while position:
        stack.seek(position - 8)
        length = int.from_bytes(stack.read(8))
        position = stack.seek(position - 8 - length)
        yield pickle.loads(stack.read(length))


def _merge_backward_results(forward: Iterable[PropagatedFrame], stack: IO[bytes]) -> Iterator[PropagatedFrame]:
    records = _pop_records(stack)
    record = next(records, None)
    for frame, instances in forward:
        while record and record[0] < frame.index:
            record = next(records, None)
        for instance in record[1] if record and record[0] == frame.index else ():
            image = crop_and_resize(instance.roi, flatten_alpha(frame).rgb, MAP_SIZE)
            restored = replace(instance, probability=instance.probability.astype(np.float32), image=image)
            instances = instances | {instance.instance_id: restored}
        yield frame, instances
