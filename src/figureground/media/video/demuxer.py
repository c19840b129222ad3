"""Reads a video stream's packets, and what its container promises about them."""

import heapq
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, dropwhile, islice, takewhile
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags

from figureground.media.pipes import read_exactly
from figureground.media.video.container import MAX_GAP_SECONDS, demux_packets, get_format_name, to_fraction
from figureground.media.video.corruption import CorruptionDetector
from figureground.media.video.packets import REORDER_LIMIT, is_hidden_packet

_AVI_CHUNK_HEADER_SIZE = 8
_PARTIAL_PACKET_FORMATS = ("mpegts", "mpeg")  # Their corrupt packets may be whole frames beside the damage.
# Their demuxers can drop frames without a trace in the structure that `CorruptionDetector` validates.
_UNVERIFIABLE_FORMATS = ("mpeg", "asf", "nut", "rm", "wtv", "gxf")
_FIXED_SIZE_FORMATS = ("yuv4mpegpipe", "dv")
_UNPADDED_FORMATS = ("matroska", "mov", "flv", "ogg", *_FIXED_SIZE_FORMATS)


class SeekPoint(NamedTuple):
    """A keyframe: its source index and time in seconds, and its packet's timestamp and byte offset."""

    frame_index: int
    time: Fraction
    timestamp: int | None
    position: int


class VideoDemuxer:
    """One pass over a video stream.

    Args:
        container, stream: The open source.
        detector: The source's shared detector.
        reader: A separate reader of the source, for `detector`.

    Attributes:
        has_ended: Whether the last packet has been read.
        position: The highest byte offset of a packet so far.
        has_corrupt_start: Whether the container is corrupt before the first packet that was read.
        has_complete_index: Whether the header lists every frame.
        is_fragmented: Whether it is an MP4 with an index in each fragment. A corrupt one omits frames unnoticed.
        has_only_frames: Whether any corrupt end of the file must have held a frame.
        has_arbitrary_start_time: Whether the first timestamp need not be near 0.
    """

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, detector: CorruptionDetector, reader: BinaryIO
    ) -> None:
        self._container, self._stream, self._detector, self._reader = container, stream, detector, reader
        self._format_name, self._time_base = get_format_name(container), to_fraction(stream.time_base)
        self.has_ended, self.position = False, 0
        self._last_position: int | None = None
        self._highest_timestamp: float = -math.inf
        self.has_corrupt_start = False
        self.has_complete_index = self._format_name == "mov" and not detector.can_validate
        self.is_fragmented = self._format_name == "mov" and detector.can_validate
        self._has_audio = bool(container.streams.audio)
        self.has_only_frames = not self._has_audio and self._format_name in _UNPADDED_FORMATS
        self.has_arbitrary_start_time = self._format_name in _PARTIAL_PACKET_FORMATS

    @property
    def has_found_corruption(self) -> bool:
        """Whether the container is corrupt or truncated before the next packet."""
        return self._detector.corrupt_offset < (math.inf if self.has_ended else self.position + 1)

    @property
    def may_have_skipped_frames(self) -> bool:
        """Whether a gap in the timestamps so far is taken for a loss, and not for a variable frame rate."""
        return self.has_found_corruption or self._format_name in _UNVERIFIABLE_FORMATS

    def has_corruption_after(self, position: int) -> bool:
        """Return whether the container may be corrupt or truncated after the byte offset `position`."""
        if self._format_name in ("mov", "ogg"):  # These demuxers may give up some way beyond the first corruption.
            return self.has_found_corruption
        return self._detector.last_corrupt_offset > position

    def read_packets(self, seek_point: SeekPoint | None = None) -> Iterator[av.Packet]:
        """Yield the packets from the start, or from `seek_point`."""
        if seek_point is None:
            return self._demux_packets()
        if seek_point.timestamp is not None:
            self._seek_before(seek_point.timestamp)
        return dropwhile(
            lambda packet: packet.pos != seek_point.position or seek_point.timestamp not in (None, packet.pts),
            self._demux_packets(),
        )

    def _seek_before(self, timestamp: int) -> None:
        """Seek to a keyframe at or before `timestamp`, in the formats whose index is exact."""
        if self._format_name in ("mov", "matroska") and self._reader.seekable():
            with suppress(av.FFmpegError):
                self._container.seek(timestamp, stream=self._stream)

    def get_declared_end(self) -> Fraction | None:
        """Return the container time, in seconds, at which the stream is declared to end."""
        stream, container = self._stream, self._container
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
            return 3600 * int(tag[1]) + 60 * int(tag[2]) + Fraction(tag[3])
        if self._format_name == "avi":
            return stream.frames * self._time_base if 0 < stream.frames < 1 << 30 else None
        if self._format_name in ("mxf", "ivf") and stream.duration:
            return ((stream.start_time or 0) + stream.duration) * self._time_base
        # The container's duration may be that of a longer audio track.
        if self.has_corruption_after(self.position):
            is_reliable = self._format_name in ("matroska", "flv") and not stream.duration
        else:
            is_reliable = self._format_name in ("matroska", "flv", "asf") and not self._has_audio
        return Fraction(container.duration, av.time_base) if is_reliable and container.duration else None

    def get_final_duration(self, timestamp: int | None) -> int | None:
        """Return the duration, in time base units, of the frame at `timestamp` if it is the last one of an MP4.

        MP4 stores durations in decoding order, so with B-frames the last frame's packet has that of another frame.
        """
        if not self.has_complete_index or not self.has_ended or self.has_found_corruption:
            return None
        duration = (self._stream.start_time or 0) + (self._stream.duration or 0) - (timestamp or 0)
        return duration if timestamp == self._highest_timestamp and duration > 0 and self._stream.video_delay else None

    def count_unread_packets(self) -> int:
        """Return the number of frames that an MP4 index lists after the last packet."""
        if self._format_name != "mov":
            return 0
        entries = self._stream.index_entries
        later_entries = (entries[index] for index in reversed(range(len(entries))))
        unread_entries = takewhile(lambda entry: entry.pos != self._last_position, later_entries)
        return sum(not entry.is_discard for entry in unread_entries)

    def scan_frames(self, seek_point: SeekPoint | None, start_offset: Fraction) -> Iterator[tuple[SeekPoint, bool]]:
        """Yield the location of each frame from `seek_point` on, and whether it is a keyframe, without decoding.

        The scan stops early, with `has_ended` False or `has_found_corruption` True, if the packets are irregular.
        """
        index, previous = (seek_point.frame_index, seek_point.timestamp) if seek_point else (0, None)
        first_timestamp, heap, codec_name = previous, list[tuple[int, int, bool]](), self._stream.codec_context.name
        for packet in chain(self.read_packets(seek_point), [None]):
            if self.has_found_corruption or (packet and None in (packet.pts, packet.pos)):
                return
            if packet and not is_hidden_packet(packet, codec_name):
                heapq.heappush(heap, (packet.pts or 0, packet.pos or 0, packet.is_keyframe))
            while len(heap) > (REORDER_LIMIT if packet else 0):
                timestamp, position, is_keyframe = heapq.heappop(heap)
                if first_timestamp is not None and timestamp < first_timestamp:
                    continue  # It leads the keyframe at which the scan began.
                if previous is not None and (seek_point is None or position != seek_point.position):  # noqa: SIM102
                    if not 0 < (timestamp - previous) * self._time_base < MAX_GAP_SECONDS:
                        self.has_ended = False
                        return
                yield SeekPoint(index, timestamp * self._time_base - start_offset, timestamp, position), is_keyframe
                index, previous = index + 1, timestamp

    def find_indexed_seek_point(self, frame_index: float, time: float, start_offset: Fraction) -> SeekPoint | None:
        """Return a keyframe well before `frame_index` and `time` from an MP4's index, without reading up to it."""
        entries = self._stream.index_entries
        if not self.has_complete_index:
            return None
        earlier_entries = list(
            takewhile(lambda entry: entry.timestamp * self._time_base < start_offset + time, entries)
        )
        visible_entries = [entry for entry in earlier_entries if not entry.is_discard]
        limit = int(min(len(visible_entries), frame_index)) - REORDER_LIMIT
        index = next((index for index in range(limit, 0, -1) if visible_entries[index].is_keyframe), 0)
        if not index or len({entry.pos for entry in earlier_entries}) < len(earlier_entries):
            return None
        entry = visible_entries[index]
        point = SeekPoint(index, Fraction(0), None, entry.pos)
        self._seek_before(entry.timestamp)
        timestamps = [packet.pts or 0 for packet in islice(self.read_packets(point), REORDER_LIMIT)]
        if not timestamps:
            return None
        leading_count = sum(timestamp < timestamps[0] for timestamp in timestamps)
        return SeekPoint(
            index + leading_count, timestamps[0] * self._time_base - start_offset, timestamps[0], entry.pos
        )

    def _demux_packets(self) -> Iterator[av.Packet]:
        detector, end_position = self._detector, 0
        for packet in demux_packets(self._container, self._stream, lambda: detector.record_corruption(self.position)):
            self.position = max(self.position, packet.pos or 0)
            detector.validate_until(self._reader, self.position, self._last_position or math.inf)
            if not end_position:
                self.has_corrupt_start = self.has_found_corruption
            if packet.is_corrupt:
                detector.record_corruption(self.position)
                if self._format_name not in _PARTIAL_PACKET_FORMATS:
                    detector.record_corruption(self.position + 1)
                    continue
            if self._container.format.flags & Flags.no_timestamps.value:  # type: ignore[operator]
                packet.pts = packet.dts = None  # FFmpeg's guesses have gaps.
            elif self._format_name == "avi":
                self._restore_avi_timestamp(packet)
            elif self._format_name in ("mxf", "asf") and packet.pts is None:
                packet.pts = packet.dts
            if packet.pts is not None and not packet.is_discard:
                self._highest_timestamp = max(self._highest_timestamp, packet.pts)
            self._last_position, end_position = packet.pos, (packet.pos or end_position) + packet.size
            yield packet
        detector.validate_until(self._reader, math.inf)
        has_partial_frame = self._format_name in _FIXED_SIZE_FORMATS and read_exactly(self._reader, end_position, 1)
        if has_partial_frame or self.count_unread_packets():
            detector.record_corruption(self.position + 1)
        self.has_ended = True

    def _restore_avi_timestamp(self, packet: av.Packet) -> None:
        """Take the timestamp from the index. The demuxer counts chunks, and does not count those that it skips."""
        entries, position = self._stream.index_entries, (packet.pos or 0) - _AVI_CHUNK_HEADER_SIZE
        index = bisect_left(entries, position, key=lambda entry: entry.pos)
        packet.pts = entries[index].timestamp if index < len(entries) and entries[index].pos == position else packet.dts
        if packet.pts != packet.dts:
            self._detector.record_corruption(position)
