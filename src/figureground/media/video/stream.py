"""Presents any video source as a stream of frames, trimmed and paired with depth maps."""

import io
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from figureground.errors import FiguregroundError
from figureground.media.depth import attach_depth
from figureground.media.images.reader import ImageSource
from figureground.media.listing import DEPTH_SUFFIXES, IMAGE_SUFFIXES, list_files
from figureground.media.pipes import ByteSource, open_byte_source
from figureground.media.recordings import list_frame_depth_maps, pair_depth_maps
from figureground.media.validation import MAX_FRAME_PIXELS, check_pixel_count
from figureground.media.video.animation import ANIMATION_SIGNATURE, Animation
from figureground.media.video.decoder import VideoFile
from figureground.media.video.sequences import (
    Camera,
    FrameDirectory,
    ImageIterable,
    create_size_mismatch_error,
)
from figureground.media.video.source import TimeRange, VideoSource
from figureground.structures import DepthNear, Frame

VideoInput = str | os.PathLike[str] | int | bytes | BinaryIO | Iterable[ImageSource]


@dataclass(frozen=True)
class VideoStream:
    """A time range of a video source.

    Attributes:
        depth_maps: One item per frame of the whole source, if given. None is a frame without depth.
        keeps_source_pixels: False saves memory if the output holds only 8-bit sRGB.
    """

    source: VideoSource
    time_range: TimeRange
    depth_maps: Iterable[ImageSource | None] | None = None
    near: DepthNear = "auto"
    keeps_source_pixels: bool = True

    @property
    def expected_frame_count(self) -> int | None:
        """The approximate number of frames; None if unknown."""
        seconds = min(self.source.duration or self.time_range.end, self.time_range.end) - self.time_range.start
        return round(seconds * self.source.frame_rate) if 0 < seconds < 1e9 else None

    def make_repeatable(self) -> bool:
        """Prepare to be read more than once, and return whether that is possible. Call it before reading."""
        return not isinstance(self.depth_maps, Iterator) and self.source.make_repeatable()

    def read_frames(self) -> Generator[Frame, None, None]:
        """Yield at least one frame. Frames have the same size, and their indices in the source."""
        frame, start_time = None, None
        with closing(self._prepare_frames(self.source.read_frames(self.time_range))) as frames:
            for frame in frames:
                if start_time is None:
                    start_time = frame.source_timestamp if self.time_range.start else Fraction(0)
                yield replace(frame, output_timestamp=frame.source_timestamp - start_time)
        if frame is None:
            range_text = f" from {self.time_range.start:g} s on" if self.time_range.start else ""
            raise FiguregroundError(f"no frame could be read from {self.source.name}{range_text}")
        frame_count = frame.index + 1
        is_complete = self.time_range == TimeRange() and not self.source.has_lost_frames
        if isinstance(self.depth_maps, list) and is_complete and frame_count < len(self.depth_maps):
            raise FiguregroundError(
                f"{len(self.depth_maps)} depth maps do not pair with {frame_count} frames: give one for each"
            )

    def read_frame_range(self, start_index: int, stop_index: int) -> Generator[Frame, None, None]:
        """Yield the frames of `read_frames` whose index is in [`start_index`, `stop_index`), by seeking."""
        with closing(self._prepare_frames(self.source.read_frame_range(start_index, stop_index))) as frames:
            for frame in frames:
                if self.time_range.ends_by(frame.source_timestamp):
                    return
                if not self.time_range.starts_after(frame.source_timestamp):
                    yield replace(frame, output_timestamp=frame.source_timestamp - self._start_time)

    def read_frame(self, index: int | None = None, time: float | None = None) -> Frame:
        """Return the frame with the source `index`, or the one on display at `time` seconds."""
        description = f"{index}" if time is None else f"at {time:g} s"
        if time is not None:
            index = self.source.find_frame_index(time)
        if index is not None and index >= 0:
            with closing(self.read_frame_range(index, index + 1)) as frames:
                for frame in frames:
                    return frame
        raise FiguregroundError(f"{self.source.name} has no frame {description}")

    @cached_property
    def _start_time(self) -> Fraction:
        """The source time at which the output begins."""
        if not self.time_range.start:
            return Fraction(0)
        with closing(self.source.read_frames(self.time_range)) as frames:
            return next(frames).source_timestamp

    def _prepare_frames(self, frames: Generator[Frame, None, None]) -> Generator[Frame, None, None]:
        """Check the size of each of `frames`, and attach its depth map."""
        name, first_size, consumed_count = self.source.name, None, 0
        depth_maps = None if self.depth_maps is None else iter(self.depth_maps)
        with closing(frames):
            for frame in frames:
                size = frame.rgb.shape[1], frame.rgb.shape[0]
                check_pixel_count(name, size, MAX_FRAME_PIXELS)
                if size != (first_size := first_size or size):
                    raise create_size_mismatch_error(frame.path or f"frame {frame.index}", size, first_size)
                if frame.source_pixels and not self.keeps_source_pixels:
                    frame = replace(frame, source_pixels=None)
                if depth_maps is None:
                    yield frame
                    continue
                skipped_count = frame.index - consumed_count
                if not (items := list(islice(depth_maps, skipped_count, skipped_count + 1))):
                    raise FiguregroundError(f"the depth maps end before frame {frame.index} of {name}")
                consumed_count = frame.index + 1
                yield frame if items[0] is None else attach_depth(frame, items[0], self.near)


def open_video(
    source: VideoInput,
    time_range: TimeRange = TimeRange(),  # noqa: B008
    fps: float = 25,
    depth: ImageSource | Iterable[ImageSource] | None = None,
    near: DepthNear = "auto",
) -> VideoStream:
    """Validate a file or file object, a frame directory, a camera index or an iterable of images, without decoding.

    Args:
        source: The frames. A decimal string is a camera index, unless a file has that name.
        time_range: The part to read.
        fps: The frame rate, if the source has none.
        depth: A directory or an iterable of depth maps. A frame directory pairs by stem; other sources, in order.
        near: The depth polarity: which end of the values is near.
    """
    video_source = _open_source(source, _to_exact_frame_rate(fps))
    depth_maps: Iterable[ImageSource | None] | None = None
    if depth is not None:
        depth_maps = _resolve_depth_maps(video_source, depth)
    elif isinstance(video_source, FrameDirectory) and video_source.depth_paths:
        depth_maps = list_frame_depth_maps(video_source.files, video_source.depth_paths)
    return VideoStream(video_source, time_range, depth_maps, near)


def _open_source(source: VideoInput, frame_rate: Fraction) -> VideoSource:
    if isinstance(source, str) and source.isdecimal() and len(source) < 4 and not os.path.lexists(source):
        source = int(source)
    if isinstance(source, int):
        return Camera(source, frame_rate)
    if isinstance(source, str | os.PathLike):
        if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            return FrameDirectory(Path(source), frame_rate)
        return _open_file(open_byte_source(Path(source)), frame_rate)
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    if hasattr(source, "read"):
        return _open_file(open_byte_source(cast(BinaryIO, source)), frame_rate)
    if not isinstance(source, Iterable) or (getattr(source, "ndim", 4) != 4):
        raise FiguregroundError(
            "a video must be a path, a binary file object, a camera index or an iterable of (H, W, 3) uint8 arrays, "
            f"got {_describe_value(source)}"
        )
    return ImageIterable(source, frame_rate)


def _open_file(byte_source: ByteSource, frame_rate: Fraction) -> VideoSource:
    has_image_suffix = byte_source.path is not None and byte_source.path.suffix.lower() in IMAGE_SUFFIXES
    if has_image_suffix or ANIMATION_SIGNATURE.match(byte_source.read_header(512)):
        return Animation(byte_source, frame_rate)
    return VideoFile(byte_source)


def _to_exact_frame_rate(fps: float) -> Fraction:
    """Convert `fps` to a fraction. NTSC rates such as 29.97 become multiples of 1000/1001."""
    ntsc_rate = Fraction(1000 * round(fps), 1001)
    return ntsc_rate if fps > 20 and abs(fps - ntsc_rate) < 0.005 else Fraction(float(fps)).limit_denominator(1001)


def _resolve_depth_maps(
    video_source: VideoSource, depth: ImageSource | Iterable[ImageSource]
) -> Iterable[ImageSource | None]:
    if isinstance(depth, str | os.PathLike):
        if not Path(depth).is_dir():
            raise FiguregroundError(f"{depth} is not a directory: a video needs one depth map per frame")
        if not video_source.files:
            return list_files(Path(depth), DEPTH_SUFFIXES)
        return list_frame_depth_maps(video_source.files, pair_depth_maps(video_source.files, Path(depth)))
    if (
        isinstance(depth, bytes | bytearray | memoryview)
        or not isinstance(depth, Iterable)
        or getattr(depth, "ndim", 3) < 3
    ):
        raise FiguregroundError(
            f"a video's depth must be a directory or an iterable of depth maps, got {_describe_value(depth)}"
        )
    return depth


def _describe_value(value: object) -> str:
    return f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
