"""Copies or transcodes a video's audio into its output, synchronized with the frames."""

import heapq
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from typing import cast

import av
import av.filter
from av.container import InputContainer, OutputContainer
from av.stream import Discard

from figureground.media.formats import VideoFormat
from figureground.media.video.container import (
    TimestampResolver,
    demux_packets,
    open_container,
    run_filter_graph,
    to_fraction,
)
from figureground.media.video.decoder import VideoFile
from figureground.media.video.source import TimeRange
from figureground.run_warnings import report_warning

# For each channel count, the layout that both the AAC and the Opus encoder accept.
_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_SAMPLE_RATE = 48_000
_BIT_RATE_PER_CHANNEL = 96_000
# What a decoder needs before the first audible packet. Earlier packets hold audio that was trimmed away.
_PREROLL_PACKET_COUNTS = {"aac": 1, "ac3": 1, "eac3": 1, "vorbis": 1, "mp3": 2}
_PREROLL_SECONDS = {"opus": Fraction(80, 1000)}


class AudioMuxer:
    """Muxes every audio track of `video`. A track is copied, unless its start is trimmed or its codec is unsupported.

    The constructor opens the source, so that a pipe retains the audio from its beginning.
    """

    def __init__(self, video: VideoFile) -> None:
        self._video = video
        self._next_packet: av.Packet | None = None
        if count := video.undecodable_audio_count:
            message = f"{video.name} has audio that cannot be decoded, and is omitted: {count} track(s)"
            report_warning("audio_omitted", message, count)
        with ExitStack() as stack:
            self._sources = {
                index: stack.enter_context(open_container(video.byte_source)) for index in video.audio_stream_indices
            }
            self.close = stack.pop_all().close

    def add_streams(
        self, output: OutputContainer, video_format: VideoFormat, time_range: TimeRange, start_time: Fraction
    ) -> None:
        """Add the tracks to `output`, whose header has not been written.

        Args:
            output: The container.
            video_format: Its format.
            time_range: The part of the source to write.
            start_time: The time in the source, in seconds, at which the output begins.
        """
        tracks = []
        for index, source in self._sources.items():
            track = _AudioTrack(self._video, source, index, start_time, time_range.end - start_time)
            tracks.append(track.add_output_stream(output, video_format, allow_copy=time_range.start == 0))
        self._output, self._packets = output, heapq.merge(*tracks, key=_get_packet_time)
        self._next_packet = next(self._packets, None)

    def write_until(self, seconds: float) -> None:
        """Mux the audio packets whose output time is less than `seconds`."""
        while self._next_packet is not None and _get_packet_time(self._next_packet) < seconds:
            self._output.mux(self._next_packet)
            self._next_packet = next(self._packets, None)


class _AudioTrack:
    def __init__(
        self, video: VideoFile, source: InputContainer, index: int, start_time: Fraction, duration: float
    ) -> None:
        stream = source.streams[index]
        assert isinstance(stream, av.AudioStream)
        self._name, self._source, self._stream, self._duration = video.name, source, stream, duration
        self._time_base = to_fraction(stream.time_base) or Fraction(1, stream.codec_context.rate)
        self._start_offset = video.start_offset + start_time
        self._has_warned = False
        for other_stream in source.streams:
            other_stream.discard = Discard.default if other_stream is stream else Discard.all

    def add_output_stream(
        self, output: OutputContainer, video_format: VideoFormat, allow_copy: bool
    ) -> Iterator[av.Packet]:
        """Add a stream to `output`, and return its packets. With `allow_copy`, a supported codec is not transcoded."""
        decoder = self._stream.codec_context
        if allow_copy and decoder.codec.canonical_name in video_format.copyable_audio_codecs:
            output_stream = output.add_stream_from_template(self._stream)
            packets = self._copy_packets(output_stream)
        else:
            layout = _LAYOUTS[min(decoder.channels, max(_LAYOUTS))]
            added_stream = output.add_stream(
                str(video_format.audio_codec), _SAMPLE_RATE, layout=layout, time_base=Fraction(1, _SAMPLE_RATE)
            )
            output_stream = cast(av.AudioStream, added_stream)
            output_stream.codec_context.bit_rate = _BIT_RATE_PER_CHANNEL * output_stream.codec_context.channels
            packets = self._transcode_packets(output_stream)
        output_stream.metadata.update(
            {key: value for key, value in self._stream.metadata.items() if key in ("language", "title")}
        )
        output_stream.disposition = self._stream.disposition
        return packets

    def _copy_packets(self, output_stream: av.AudioStream) -> Generator[av.Packet, None, None]:
        time_base, codec_name = self._time_base, self._stream.codec_context.codec.canonical_name
        resolver = TimestampResolver(self._source, time_base, self._start_offset)
        preroll = _PREROLL_SECONDS.get(codec_name, 0)
        preroll_packet_count = _PREROLL_PACKET_COUNTS.get(codec_name, 0)
        for packet in self._demux_packets():
            # An edit list marks the packets that it hides, around the end and between its segments too.
            if packet.is_discard and (packet.pts or 0) * time_base >= self._start_offset:
                continue
            duration = (packet.duration or 0) * time_base
            time = resolver.resolve_timestamp(packet.pts, duration)
            if time >= self._duration:
                return
            if time >= 0 or time + (1 + preroll_packet_count) * duration + preroll > 0:
                packet.stream, packet.pts = output_stream, round(time / time_base)
                packet.dts = packet.pts
                yield packet

    def _transcode_packets(self, output_stream: av.AudioStream) -> Generator[av.Packet, None, None]:
        resolver = TimestampResolver(self._source, self._time_base, self._start_offset)
        graph, input_format = None, None
        for frame in self._decode_frames():
            time = resolver.resolve_timestamp(frame.pts, Fraction(frame.samples, frame.sample_rate))
            if time >= self._duration:
                break
            if time < -1:
                continue
            frame.pts, frame.time_base = round(time * frame.sample_rate), Fraction(1, frame.sample_rate)
            if input_format != (input_format := (frame.format.name, frame.layout.name, frame.sample_rate)):
                graph = self._create_filter_graph(frame, output_stream)
            for converted in run_filter_graph(graph, frame):
                yield from output_stream.encode(converted)
        for converted in run_filter_graph(graph, None):
            yield from output_stream.encode(converted)
        yield from output_stream.encode(None)

    def _demux_packets(self) -> Iterator[av.Packet]:
        return (packet for packet in demux_packets(self._source, self._stream, self._warn_once) if packet.size)

    def _decode_frames(self) -> Iterator[av.AudioFrame]:
        for packet in chain(self._demux_packets(), [None]):
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                self._warn_once()

    def _warn_once(self) -> None:
        if not self._has_warned:
            message = f"the audio of {self._name} has corrupt packets, which are replaced by silence"
            report_warning("audio_damaged", message)
        self._has_warned = True

    def _create_filter_graph(self, frame: av.AudioFrame, output_stream: av.AudioStream) -> av.filter.Graph:
        """Create a graph that fills gaps with silence, converts to the encoder's format and trims to the sample."""
        encoder = output_stream.codec_context
        assert encoder.format
        graph = av.filter.Graph()
        end_option = f":end={self._duration:.6f}" if self._duration < 1e9 else ""
        graph.link_nodes(
            graph.add_abuffer(None, frame.sample_rate, frame.format, frame.layout, time_base=frame.time_base),
            graph.add("aresample", "async=1:min_hard_comp=0.01"),
            graph.add("aformat", f"f={encoder.format.name}:r={encoder.sample_rate}:cl={encoder.layout.name}"),
            graph.add("atrim", f"start=0{end_option}"),
            graph.add("abuffersink"),
        ).configure()
        return graph


def _get_packet_time(packet: av.Packet) -> float:
    return float((packet.pts or 0) * packet.time_base)
