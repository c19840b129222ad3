"""Converts a user's source and options to the frames and settings that a segmenter takes."""

import io
import math
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from figureground.concurrency import prefetch_items
from figureground.errors import FiguregroundError, wrap_read_errors
from figureground.media.depth import attach_depth
from figureground.media.embedded_depth import attach_embedded_depth
from figureground.media.images.reader import ImageSource, read_image
from figureground.media.video.source import TimeRange
from figureground.media.video.stream import VideoInput, VideoStream, open_video
from figureground.render.prompts import load_prompts
from figureground.segment.options import ImageOptions, Options
from figureground.structures import Frame, InferenceSettings

_DECODE_PREFETCH_DEPTH = 2  # frames


def create_inference_settings(options: ImageOptions, live: bool = False) -> InferenceSettings:
    """Extract the options that affect the mask."""
    return InferenceSettings(float(options.threshold), options.predictor, load_prompts(options), live)


def load_image_input(source: ImageSource, options: ImageOptions, depth: Any) -> Frame:
    """Read an image, and its `depth` map or, if that is None, one that is embedded in its file."""
    if isinstance(source, io.BufferedIOBase | io.RawIOBase) and not Path(str(getattr(source, "name", ""))).is_file():
        with wrap_read_errors("the image"):
            source = source.read()  # The embedded depth map needs the content a second time.
    frame = read_image(source)
    for prompt in load_prompts(options):
        if prompt.frame_index or prompt.time not in (None, options.start_time):
            position = f"frame {prompt.frame_index}" if prompt.frame_index else f"{prompt.time:g} s"
            raise FiguregroundError(f"a prompt is at {position}, but {frame.path or 'the source'} is read as an image")
        prompt.check_bounds(frame)
    if depth is None:
        return attach_embedded_depth(frame, source)
    return attach_depth(frame, depth, options.depth_near)


def open_video_input(source: VideoInput | bytes, options: Options, depth: Any) -> VideoStream:
    """Validate a video's `source`, and its `depth` maps unless they are None, without decoding them."""
    time_range = TimeRange(options.start, math.inf if options.end is None else options.end)
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    return open_video(source, time_range, options.fps, depth, options.depth_near)


def read_video_frames(video: VideoStream, settings: InferenceSettings) -> Generator[Frame, None, None]:
    """Yield the frames of `video`, decoding ahead on another thread unless the source is live or single-use."""
    frames = _read_validated_frames(video, settings)
    if video.source.repeatable and not settings.live:  # A caller's generator is advanced no further than necessary.
        return prefetch_items(frames, _DECODE_PREFETCH_DEPTH)
    return frames


def _read_validated_frames(video: VideoStream, settings: InferenceSettings) -> Generator[Frame, None, None]:
    unchecked_prompts = list(settings.prompts)
    with closing(video.read_frames()) as frames:
        for frame in frames:
            while unchecked_prompts:  # All frames have the size of the first.
                unchecked_prompts.pop().check_bounds(frame)
            yield frame
