"""Renders any frame of an editable job on demand, and previews prompts on it."""

import sys
import threading
from collections.abc import Collection, Generator
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from figureground.api import Model
from figureground.errors import FiguregroundError
from figureground.media.depth import attach_depth
from figureground.media.images.reader import read_image
from figureground.media.video.source import TimeRange
from figureground.media.video.stream import VideoStream
from figureground.ops.rle import encode_rle
from figureground.render.renderer import FrameRenderer
from figureground.render.visualization import binarize_alpha, get_instance_color
from figureground.segment.pipeline import PromptEditor
from figureground.structures import Frame, Prediction, Prompt
from figureground.web import previews
from figureground.web.editable_jobs import EditableJob
from figureground.web.jobs import Job
from figureground.web.mask_store import MaskStore
from figureground.web.submission import Submission

FrameViewName = Literal["result", "masks"]

_MAX_SKIPPED_FRAMES = 30  # Decoding this many frames costs about as much as a seek.
_MAX_OPEN_SOURCES = 2
_MAX_CACHED_ENCODINGS = 4
_OVERLAY_OPACITY = 110  # of 255


class InstanceMask(BaseModel):
    """One subject's mask in one frame."""

    instance_id: int
    confidence: float
    overlay: str = Field(description="A translucent PNG of the mask in the instance's color, as a data URL.")
    mask: dict[str, Any] | None = Field(description="Of a stored mask: its COCO RLE, which a prompt accepts.")


class FrameView(BaseModel):
    """One frame of an editable job. Images are downscaled, and are data URLs."""

    index: int = Field(description="The index of the frame that was read: the next one if the requested one is lost.")
    time: float = Field(description="When the frame appears, in seconds.")
    end_time: float = Field(description="When the next frame appears, in seconds.")
    width: int = Field(description="Of the source, in the pixels that prompts use.")
    height: int
    before: str = Field(description="The source.")
    after: str | None = Field(default=None, description="For view=result, the output, once the frame has a mask.")
    framed: bool = Field(default=False, description="The output has another geometry than the source.")
    middle: float = Field(default=0.5, description="The horizontal center of the subject, as a fraction of the width.")
    instances: list[InstanceMask] = Field(default=[], description="For view=masks, the subjects that are present.")
    maps: previews.MapPreviews | None = Field(default=None, description="For maps=true, the intermediate maps.")


class FrameViewer:
    """Serves frames from the most recently used sources, which stay open. Thread-safe."""

    def __init__(self) -> None:
        self._readers: dict[tuple[Job, float], _SourceReader] = {}
        self._editors: dict[tuple[Job, int, Model, object], tuple[Frame, PromptEditor]] = {}
        self._read_lock, self._editor_lock = threading.Lock(), threading.Lock()

    def create_view(self, job: EditableJob, index: int, view: FrameViewName, include_maps: bool) -> FrameView:
        """Return frame `index` with the job's current settings and most recent masks."""
        submission = job.submission
        max_size = previews.get_preview_size(submission)
        with self._read_lock, submission.collect_messages():
            reader = self._get_reader(job)
            frame = reader.read_frame(index)
            frame_view = FrameView(
                index=frame.index,
                time=float(frame.source_timestamp),
                end_time=float(frame.source_timestamp + frame.duration),
                width=frame.rgb.shape[1],
                height=frame.rgb.shape[0],
                before=previews.encode_frame(previews.resize_frame(frame, max_size)),
            )
            for masks in job.mask_stores:
                if prediction := masks.read_prediction(frame):
                    frame_view.middle = previews.find_subject_center(prediction)
                    frame_view.maps = previews.create_map_previews(prediction) if include_maps else None
                    if view == "masks":
                        frame_view.instances = _describe_instances(prediction, max_size, include_rle=True)
                    else:
                        frame_view.after, frame_view.framed = reader.render_output(submission, prediction, masks)
                    break
        return frame_view

    def preview_prompts(
        self, job: EditableJob, index: int, model: Model, prompts: Collection[Prompt], threshold: float
    ) -> list[InstanceMask]:
        """Segment frame `index` with `prompts` alone. The frame is encoded once, even if there are no prompts."""
        submission = job.submission
        max_size = previews.get_preview_size(submission)
        key = job, index, model, submission.depth and (submission.depth, submission.settings.depth_near)
        with self._editor_lock, submission.collect_messages():
            if not (cached := self._editors.pop(key, None)):
                with self._read_lock:
                    frame = self._get_reader(job).read_frame(index)
                if submission.depth and submission.video:
                    frame = replace(submission.video, time_range=TimeRange()).read_frame(frame.index)
                elif submission.depth and submission.image_job:
                    frame = attach_depth(frame, submission.image_job.depth, submission.settings.depth_near)
                cached = frame, model.segmenter.open_prompt_editor(previews.resize_frame(frame, max_size), draft=True)
            frame, editor = self._editors[key] = cached
            while len(self._editors) > _MAX_CACHED_ENCODINGS:
                del self._editors[next(iter(self._editors))]
            for prompt in prompts:
                prompt.check_bounds(frame)
            scale = min(max_size / max(frame.rgb.shape[:2]), 1)
            scaled_prompts = [_scale_prompt(prompt, scale, max_size) for prompt in prompts]
            prediction = editor.segment_prompts(scaled_prompts or [Prompt(points=[(0, 0)])], threshold)
        return _describe_instances(prediction, max_size, include_rle=False) if prompts else []

    def release_removed(self, jobs: Collection[Job]) -> None:
        """Close the sources, and drop the encodings, of all jobs that are not in `jobs`."""
        with self._editor_lock, self._read_lock:
            self._editors = {key: cached for key, cached in self._editors.items() if key[0] in jobs}
            for key in [key for key in self._readers if key[0] not in jobs]:
                self._readers.pop(key).close()

    def close(self) -> None:
        """Close all sources."""
        self.release_removed(())

    def _get_reader(self, job: EditableJob) -> "_SourceReader":
        key = job, job.submission.options.fps
        reader = self._readers.pop(key) if key in self._readers else _SourceReader(job.submission)
        self._readers[key] = reader
        while len(self._readers) > _MAX_OPEN_SOURCES:
            self._readers.pop(next(iter(self._readers))).close()
        return reader


class _SourceReader:
    """Reads one source's frames by index. The decoder stays open, so that playback decodes each frame once."""

    def __init__(self, submission: Submission) -> None:
        self._video = submission.video and VideoStream(submission.video.source, TimeRange())
        self._frame = None if self._video else read_image(submission.source.path)
        self._frames: Generator[Frame, None, None] | None = None
        self._renderer: tuple[Submission, FrameRenderer] | None = None

    def read_frame(self, index: int) -> Frame:
        """Return the first frame from `index` on or, if the source ends before that, its last frame."""
        if self._frame and (not self._video or self._frame.index == index):
            return self._frame
        if self._frame and 0 < index - self._frame.index <= _MAX_SKIPPED_FRAMES:
            return self._advance_to(index) or self._frame
        for start_index in (index, max(index - _MAX_SKIPPED_FRAMES, 0), 0):
            self.close()
            self._frame, self._frames = (
                None,
                self._video.read_frame_range(start_index, sys.maxsize) if self._video else None,
            )
            if frame := self._advance_to(index):
                return frame
        raise FiguregroundError(f"frame {index} cannot be read")

    def render_output(self, submission: Submission, prediction: Prediction, masks: MaskStore) -> tuple[str, bool]:
        """Return the output for `prediction` as a data URL, and whether it has another geometry than the source."""
        if not self._renderer or self._renderer[0] is not submission:
            self._close_renderer()
            self._renderer = submission, previews.create_preview_renderer(submission)
        renderer, max_size = self._renderer[1], previews.get_preview_size(submission)
        options, frame = renderer.options, prediction.frame
        output_timestamp = max(frame.source_timestamp - Fraction(submission.options.start), Fraction(0))
        prediction = replace(prediction, frame=replace(frame, output_timestamp=output_timestamp))
        is_framed = options.render == "sources" or bool(options.list_active_options(("crop", "size", "margin")))
        if options.crop:
            pixels = renderer.render_frame(prediction, masks.find_crop_box(submission))
        else:
            pixels = renderer.render_frame(previews.resize_prediction(prediction, max_size))
        return previews.encode_data_url(previews.resize_to_fit(pixels, max_size)), is_framed

    def close(self) -> None:
        """Close the decoder and any background video. Both restart at the next read."""
        if self._frames:
            self._frames.close()
        self._close_renderer()

    def _advance_to(self, index: int) -> Frame | None:
        for frame in self._frames or ():
            self._frame = frame
            if frame.index >= index:
                break
        return self._frame

    def _close_renderer(self) -> None:
        if self._renderer:
            self._renderer[1].close()


def _scale_prompt(prompt: Prompt, scale: float, max_size: int) -> Prompt:
    """Map `prompt` to a frame that is reduced by `scale`, to a longer side of `max_size`."""
    if scale == 1:
        return prompt
    points, negative_points = (
        [(int(x * scale), int(y * scale)) for x, y in points] for points in (prompt.points, prompt.negative_points)
    )
    box = prompt.box and (*np.floor(np.multiply(prompt.box[:2], scale)), *np.ceil(np.multiply(prompt.box[2:], scale)))
    mask = None
    if prompt.mask is not None:
        coverage = previews.resize_to_fit(prompt.mask * np.uint8(255), max_size)
        mask = coverage >= min(coverage.max(), 128)  # A thin mask must not become empty.
    return replace(prompt, box=box, points=points, negative_points=negative_points, mask=mask)


def _describe_instances(prediction: Prediction, max_size: int, include_rle: bool) -> list[InstanceMask]:
    descriptions = []
    for instance in prediction.instances:
        if not (mask := prediction.labels == instance.instance_id).any():
            continue
        small_mask = binarize_alpha(previews.resize_to_fit(mask * np.uint8(255), max_size))
        outline = cv2.morphologyEx(small_mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        opacity = np.maximum(outline, np.minimum(small_mask, _OVERLAY_OPACITY))
        color_planes = [np.full_like(opacity, value) for value in get_instance_color(instance.instance_id)]
        descriptions.append(
            InstanceMask(
                instance_id=instance.instance_id,
                confidence=round(instance.confidence, 4),
                overlay=previews.encode_data_url(cv2.merge([*color_planes, opacity])),
                mask=encode_rle(mask) if include_rle else None,
            )
        )
    return descriptions
