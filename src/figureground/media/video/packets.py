"""Decodes a stream's packets, and determines which of them gave no frame."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import av

REORDER_LIMIT = 20
"""The most packets by which decoding order and display order are expected to differ."""

_MAX_RETAINED_BYTES = 1 << 26
# In these codecs a tiny packet can mean "repeat the previous frame", for which the decoder returns nothing.
CODECS_WITH_SKIP_PACKETS = ("mpeg4", "h263", "wmv2", "wmv3", "vc1")
_MAX_SKIP_PACKET_SIZE = 20


@dataclass
class PacketRecord:
    """What is remembered of a packet while it is being decoded.

    Attributes:
        ordinal: Its position in decoding order.
        timestamp: Its presentation time in time base units, if the container gives one.
        duration: In time base units; 0 if unknown.
        position: Its byte offset, if known.
        is_optional: An intact stream may give no frame for it.
        is_entry_point: Decoding from this packet on gives the same frames.
        segment: The number of times that the timestamps have restarted, as between concatenated recordings.
    """

    ordinal: int
    timestamp: int | None
    duration: int
    position: int | None
    is_optional: bool
    is_entry_point: bool
    segment: int = 0

    def may_precede(self, other: "PacketRecord") -> bool:
        """Return whether this packet's frame is expected before that of `other`."""
        if self.timestamp is None or other.timestamp is None or abs(self.ordinal - other.ordinal) > REORDER_LIMIT:
            return self.ordinal < other.ordinal
        return (self.segment, self.timestamp) < (other.segment, other.timestamp)


class DecodedFrame(NamedTuple):
    """A frame, the record of its packet, and the records of the packets before it that gave no frame."""

    frame: av.VideoFrame
    record: PacketRecord
    skipped_records: list[PacketRecord]


def is_hidden_packet(packet: av.Packet, codec_name: str) -> bool:
    """Return whether `packet` is never displayed: it is outside the edit list, or is a VP8 reference frame."""
    is_vp8_reference = codec_name == "vp8" and packet.size > 3 and memoryview(packet)[0] & 0x11 == 0x01  # type: ignore[arg-type]
    return packet.is_discard or is_vp8_reference


class PacketDecoder:
    """Matches each decoded frame to its packet, and continues after errors.

    Args:
        decoder: The decoder, not yet opened.
        open_serial_decoder: Returns another decoder for the stream, without frame threads.
        codec_name: The codec's canonical name.

    Attributes:
        pending_records: The packets that have given no frame and are not yet attributed to a later one, by ordinal.
        has_failed: Whether the decoder has reported an error.
    """

    def __init__(
        self, decoder: av.VideoCodecContext, open_serial_decoder: Callable[[], av.VideoCodecContext], codec_name: str
    ) -> None:
        self._decoder, self._open_serial_decoder, self.codec_name = decoder, open_serial_decoder, codec_name
        self.pending_records: dict[int, PacketRecord] = {}
        self.has_failed = False
        self._previous_timestamp: float = -math.inf
        self._segment, self._has_display_timestamps = 0, False
        self._skipped_ordinals = deque[int](maxlen=1000)
        self._retained_packets, self._retained_bytes = deque[av.Packet](), 0

    def decode_packets(self, packets: Iterable[av.Packet]) -> Iterator[DecodedFrame]:
        """Yield the frames of `packets` in display order. The packets' timestamps are overwritten."""
        queue: list[tuple[av.VideoFrame, PacketRecord]] = []
        for item in chain(self._decode_with_records(packets), [None]):
            if item:
                self._enqueue_frame(queue, *item)
            while queue:
                frame, record = queue[0]
                _restore_timestamp_order(record, [other for _, other in queue])
                skipped_records = [other for other in self.pending_records.values() if other.may_precede(record)]
                # Timestamps can be wrong, so a packet is skipped only once the decoder is well past it.
                ordinals = [other.ordinal for other in skipped_records if not other.is_optional]
                if item and ordinals and item[1].ordinal <= max(ordinals) + REORDER_LIMIT:
                    break
                del queue[0]
                for other in skipped_records:
                    del self.pending_records[other.ordinal]
                    self._skipped_ordinals.append(other.ordinal)
                yield DecodedFrame(frame, record, skipped_records)

    def _enqueue_frame(
        self, queue: list[tuple[av.VideoFrame, PacketRecord]], frame: av.VideoFrame, record: PacketRecord
    ) -> None:
        """Add `frame` in display order. After a loss, a decoder may release frames out of order."""
        for index, (other_frame, other) in enumerate(queue):
            if self._has_display_timestamps and None not in (record.timestamp, other.timestamp):
                is_earlier = record.may_precede(other)
            else:
                is_earlier = other_frame.key_frame and record.ordinal < other.ordinal
            if is_earlier:
                queue.insert(index, (frame, record))
                return
        queue.append((frame, record))

    def _decode_with_records(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame, PacketRecord]]:
        highest_ordinal = -1
        for frame in self._decode_frames(packets):
            record = self.pending_records.pop(frame.pts, None)  # type: ignore[arg-type]
            if record is None and frame.pts in self._skipped_ordinals:
                continue  # It came too late, and has been counted as lost.
            record = record or PacketRecord(highest_ordinal, None, 0, None, False, False)
            # Without timestamps, the frames that lead a keyframe could not be told from those that follow it.
            is_ordered = record.timestamp is not None or record.ordinal > highest_ordinal
            record.is_entry_point = record.is_entry_point and frame.key_frame and is_ordered
            highest_ordinal = max(highest_ordinal, record.ordinal)
            yield frame, record

    def _decode_frames(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        last_ordinal = -1
        for ordinal, packet in enumerate(packets):
            if not is_hidden_packet(packet, self.codec_name):
                self.pending_records[ordinal] = self._create_record(packet, ordinal)
            packet.pts = ordinal  # The frame inherits it. `Packet.opaque` would take the GIL on decoder threads.
            if packet.size:  # An empty packet repeats a frame, but would drain the decoder.
                self._retain_packet(packet)
                for frame in self._decode_packet(self._decoder, packet):
                    last_ordinal = frame.pts or 0
                    yield frame
        for frame in self._decode_packet(self._decoder, None):
            last_ordinal = frame.pts or 0
            yield frame
        if any(ordinal > last_ordinal for ordinal in self.pending_records):
            yield from self._decode_remaining_frames(last_ordinal)

    def _create_record(self, packet: av.Packet, ordinal: int) -> PacketRecord:
        if packet.pts is not None:
            if packet.pts < self._previous_timestamp:
                self._segment += packet.is_keyframe
                self._has_display_timestamps |= not packet.is_keyframe
            self._previous_timestamp = packet.pts
        is_optional = packet.size <= (_MAX_SKIP_PACKET_SIZE if self.codec_name in CODECS_WITH_SKIP_PACKETS else 0)
        duration = packet.duration or 0
        return PacketRecord(ordinal, packet.pts, duration, packet.pos, is_optional, packet.is_keyframe, self._segment)

    def _decode_packet(self, decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            self.has_failed = True
            return []

    def _retain_packet(self, packet: av.Packet) -> None:
        """Keep the recent packets, from a keyframe on."""
        packets = self._retained_packets
        packets.append(packet)
        self._retained_bytes += packet.size
        if packet.is_keyframe:
            old_keyframes = [index for index, old in enumerate(packets) if old.is_keyframe]
            for _ in range(max((index for index in old_keyframes if index < len(packets) - REORDER_LIMIT), default=0)):
                self._retained_bytes -= packets.popleft().size
        while self._retained_bytes > _MAX_RETAINED_BYTES:
            self._retained_bytes -= packets.popleft().size

    def _decode_remaining_frames(self, last_ordinal: int) -> Iterator[av.VideoFrame]:
        """Decode the last packets again. PyAV stops draining at an error, and drops the frames of later threads."""
        packets = self._retained_packets
        while packets and not packets[0].is_keyframe:
            packets.popleft()
        decoder, is_new = self._open_serial_decoder(), last_ordinal < 0
        for packet in [*packets, None]:
            for frame in self._decode_packet(decoder, packet):
                if is_new and frame.pts in self.pending_records:
                    yield frame
                is_new = is_new or frame.pts == last_ordinal


def _restore_timestamp_order(record: PacketRecord, later_records: list[PacketRecord]) -> None:
    """Give `record` the earliest timestamp, if the container's timestamps are in decoding order, as in AVI."""
    for other in later_records:
        if other.ordinal < record.ordinal and None not in (other.timestamp, record.timestamp):  # noqa: SIM102
            if other.may_precede(record):
                record.timestamp, other.timestamp = other.timestamp, record.timestamp
                record.is_entry_point = other.is_entry_point = False
