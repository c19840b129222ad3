"""Decodes a video file or stream to frames in display orientation, under their source indices and times."""

import math
from bisect import bisect_right, insort
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from figureground.concurrency import CODEC_THREAD_COUNT
from figureground.errors import FiguregroundError, wrap_read_errors
from figureground.media.pipes import ByteSource, open_byte_source
from figureground.media.validation import MAX_FRAME_PIXELS, check_pixel_count
from figureground.media.video.accounting import FrameAccountant, FrameTiming, LossReport
from figureground.media.video.color import COLOR_TAGS
from figureground.media.video.container import (
    MAX_GAP_SECONDS,
    TimestampResolver,
    get_format_name,
    open_container,
    to_fraction,
)
from figureground.media.video.corruption import CorruptionDetector
from figureground.media.video.demuxer import SeekPoint, VideoDemuxer
from figureground.media.video.display import DisplayTransform, deinterlace_frames, has_interlaced_field_order
from figureground.media.video.packets import CODECS_WITH_SKIP_PACKETS, PacketDecoder
from figureground.media.video.source import TimeRange, VideoSource
from figureground.media.video.timecode import read_timecode
from figureground.structures import Frame

# FFmpeg's own VP8 and VP9 decoders drop the alpha layer.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_DECODER_PARAMETERS = ("extradata", "width", "height", "bits_per_coded_sample", "reorder_depth")
_HEADER_SIZE = 4096


class VideoFile(VideoSource):
    """A video that FFmpeg decodes.

    Attributes:
        byte_source: Its bytes.
        start_offset: The container time, in seconds, at which playback starts.
        audio_stream_indices: The indices of the decodable audio streams.
        undecodable_audio_count: The number of other audio streams.
    """

    def __init__(self, source: Path | ByteSource) -> None:
        self.byte_source = open_byte_source(source) if isinstance(source, Path) else source
        self.path, self.name = self.byte_source.path, self.byte_source.name
        header = self.byte_source.read_header(_HEADER_SIZE)
        is_fragmented = b"mvex" in header
        if header[4:8] in (b"ftyp", b"mdat", b"moov", b"wide") and not is_fragmented:
            self.byte_source.make_seekable()  # An ordinary MP4 or MOV may have its index at the end.
        self.repeatable = self.byte_source.repeatable
        self._seek_points: list[SeekPoint] = []
        self._has_interlaced_frames = False
        with self.byte_source.open_reader() as reader, open_container(self.byte_source) as container:
            stream, format_name = self._select_stream(container), get_format_name(container)
            has_complete_index = (
                format_name == "mov" and not is_fragmented and len(stream.index_entries) <= stream.frames
            )
            self._detector = CorruptionDetector(None if has_complete_index else format_name, header, stream.id)
            self._has_constant_frame_rate = has_complete_index and stream.average_rate == stream.base_rate
            self._can_scan = (  # Each packet is one frame, and has a timestamp.
                format_name in ("mov", "matroska")
                and not has_interlaced_field_order(stream)
                and stream.codec_context.name not in CODECS_WITH_SKIP_PACKETS
            )
            self._display_transform = DisplayTransform(self.name, stream)
            if all(size := (stream.codec_context.width, stream.codec_context.height)):
                check_pixel_count(self.name, size, MAX_FRAME_PIXELS)
                self.frame_size = self._display_transform.get_display_size(*size)
            self._read_timing(container, stream, VideoDemuxer(container, stream, self._detector, reader))
            audio_streams = container.streams.audio
            self.audio_stream_indices = [audio.index for audio in audio_streams if _can_decode(audio, format_name)]
            self.undecodable_audio_count = len(audio_streams) - len(self.audio_stream_indices)

    @property
    def has_constant_frame_rate(self) -> bool:
        return self._has_constant_frame_rate

    def make_repeatable(self) -> bool:
        self.byte_source.retain_bytes()
        self.repeatable = True
        return True

    def read_frames(self, time_range: TimeRange) -> Generator[Frame, None, None]:
        report, reformatter, has_frames = LossReport(time_range), VideoReformatter(), False
        seek_point = self._find_seek_point(time=time_range.start)
        # A caller that stops early is warned too. After an error or an interruption, the counts mean nothing.
        with suppress(GeneratorExit), closing(self._decode_frames(seek_point, report)) as frames:
            for frame, timing in frames:
                if time_range.ends_by(timing.time):
                    break
                if not time_range.starts_after(timing.time):
                    has_frames = True
                    yield self._convert_frame(frame, timing, reformatter)
        self.has_lost_frames |= report.has_lost_frames
        if has_frames:
            report.report_warnings(self.name)

    def read_frame_range(self, start_index: int, stop_index: int) -> Generator[Frame, None, None]:
        reformatter = VideoReformatter()
        with closing(self._decode_frames(self._find_seek_point(frame_index=start_index), LossReport())) as frames:
            for frame, timing in frames:
                if start_index <= timing.frame_index < stop_index:
                    yield self._convert_frame(frame, timing, reformatter)
                if timing.frame_index + 1 >= stop_index:
                    return

    def find_frame_index(self, time: float) -> int | None:
        previous = None
        with closing(self._decode_frames(self._find_seek_point(time=time), LossReport())) as frames:
            for _, timing in frames:
                if timing.time > time + 1e-9:
                    return (previous or timing).frame_index
                previous = timing
        return previous.frame_index if previous and time + 1e-9 < previous.time + previous.duration else None

    def read_frame_times(self) -> dict[int, Fraction]:
        if self._can_scan:
            with self._open_demuxer() as (_, _, demuxer):
                times = {point.frame_index: point.time for point, _ in demuxer.scan_frames(None, self.start_offset)}
                if demuxer.has_ended and not demuxer.has_found_corruption:
                    return times
        return {timing.frame_index: timing.time for _, timing in self._decode_frames(None, LossReport())}

    def _read_timing(self, container: InputContainer, stream: av.VideoStream, demuxer: VideoDemuxer) -> None:
        self.time_base = to_fraction(stream.time_base) or Fraction(1, 90000)
        frame_rates = (stream.guessed_rate, stream.average_rate)
        self.frame_rate = next((to_fraction(rate) for rate in frame_rates if rate and rate < 1000), Fraction(25))
        start = max(Fraction(container.start_time or 0, av.time_base), Fraction(0))
        self.start_offset = min(round(start / self.time_base), stream.start_time or 0) * self.time_base
        if (stream_start := (stream.start_time or 0) * self.time_base) > self.start_offset + MAX_GAP_SECONDS:
            self.start_offset = stream_start
        next(demuxer.read_packets(), None)
        if demuxer.has_corrupt_start and not demuxer.has_arbitrary_start_time:
            self.start_offset = Fraction(0)  # The start time is that of the first packet that survived.
        self.duration = (
            float((stream.duration or 0) * self.time_base) or (container.duration or 0) / av.time_base or None
        )
        self.timecode = read_timecode(container)

    def _select_stream(self, container: InputContainer) -> av.VideoStream:
        video_streams = [
            stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition
        ]
        if not video_streams:
            raise FiguregroundError(f"{self.name} has no video stream")
        best_stream = container.streams.best("video")
        stream = next((stream for stream in video_streams if stream is best_stream), video_streams[0])
        if stream.codec_context is None:
            raise FiguregroundError(f"{self.name} uses an unsupported codec: convert it to H.264 or ProRes")
        return stream

    @contextmanager
    def _open_demuxer(self) -> Iterator[tuple[InputContainer, av.VideoStream, VideoDemuxer]]:
        with self.byte_source.open_reader() as reader, open_container(self.byte_source) as container:
            stream = self._select_stream(container)
            yield container, stream, VideoDemuxer(container, stream, self._detector, reader)

    def _decode_frames(
        self, seek_point: SeekPoint | None, report: LossReport
    ) -> Generator[tuple[av.VideoFrame, FrameTiming], None, None]:
        if seek_point and not self._display_transform.has_first_frame:
            with closing(self._decode_frames(None, LossReport())) as frames:
                next(frames, None)
        with self._open_demuxer() as (container, stream, demuxer):
            codec_name = stream.codec_context.codec.canonical_name
            decoder = PacketDecoder(_open_decoder(stream, True), partial(_open_decoder, stream, False), codec_name)
            resolver = TimestampResolver(container, self.time_base, self.start_offset)
            accountant = FrameAccountant(
                demuxer, decoder, resolver, self.time_base, self.frame_rate, self.start_offset, report
            )
            for frame, timing in deinterlace_frames(accountant.read_frames(seek_point), stream):
                self._display_transform.set_first_frame(frame)
                self._has_interlaced_frames |= accountant.has_interlaced_frames
                if timing.seek_point:
                    self._add_seek_point(timing.seek_point)
                yield frame, timing

    def _convert_frame(self, frame: av.VideoFrame, timing: FrameTiming, reformatter: VideoReformatter) -> Frame:
        with wrap_read_errors(self.name):
            converted = self._display_transform.transform_frame(frame, reformatter)
        index, time, duration, _ = timing
        return replace(
            converted, index=index, time=float(time), path=self.path, source_timestamp=time, duration=duration
        )

    def _find_seek_point(self, frame_index: float = math.inf, time: float = math.inf) -> SeekPoint | None:
        """Return the last known keyframe at or before `frame_index` and `time`; None to decode from the start."""
        if self._has_interlaced_frames:  # Deinterlacing needs the previous frame.
            frame_index, time = frame_index - 1, time - 2 / self.frame_rate
        if min(frame_index, time) <= 0 or not self.repeatable:
            return None
        if self._can_scan:
            if not self._get_known_seek_point(frame_index, time):
                with self._open_demuxer() as (_, _, demuxer):
                    if point := demuxer.find_indexed_seek_point(frame_index, time, self.start_offset):
                        self._add_seek_point(point)
            with self._open_demuxer() as (_, _, demuxer):
                known_point = self._get_known_seek_point(frame_index, time)
                for point, is_keyframe in demuxer.scan_frames(known_point, self.start_offset):
                    if point.frame_index > frame_index or point.time > time:
                        break
                    if is_keyframe:
                        self._add_seek_point(point)
        return self._get_known_seek_point(frame_index, time)

    def _get_known_seek_point(self, frame_index: float, time: float) -> SeekPoint | None:
        points = self._seek_points
        count = min(
            bisect_right(points, frame_index, key=attrgetter("frame_index")),
            bisect_right(points, time, key=attrgetter("time")),
        )
        return points[count - 1] if count else None

    def _add_seek_point(self, point: SeekPoint) -> None:
        if point.frame_index and self.repeatable and point != self._get_known_seek_point(point.frame_index, math.inf):
            insort(self._seek_points, point, key=attrgetter("frame_index"))


def _can_decode(stream: av.AudioStream, format_name: str) -> bool:
    if not (codec := stream.codec_context) or not codec.channels or not codec.rate:
        return False
    return not (format_name == "flv" and codec.name == "aac" and not codec.extradata)  # Corruption adds such tracks.


def _open_decoder(stream: av.VideoStream, use_threads: bool) -> av.VideoCodecContext:
    """Return the decoder of `stream`. Without `use_threads`, return a new one that decodes each packet at once."""
    decoder = stream.codec_context
    has_alpha = decoder.name in _ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata)
    if has_alpha or not use_threads:
        name = _ALPHA_DECODERS[decoder.name] if has_alpha else decoder.name
        decoder = cast(av.VideoCodecContext, av.VideoCodecContext.create(name, "r"))
        for attribute in (*_DECODER_PARAMETERS, *COLOR_TAGS):
            setattr(decoder, attribute, getattr(stream.codec_context, attribute))
    decoder.thread_type = "AUTO"
    decoder.thread_count = CODEC_THREAD_COUNT if use_threads else 1
    decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS * 11 // 10)}  # The limit includes padding.
    return decoder
