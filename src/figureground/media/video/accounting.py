"""Assigns each decoded frame its source index and time, and counts the frames that are lost."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import median_low
from typing import NamedTuple

import av

from figureground.media.video.container import TimestampResolver
from figureground.media.video.demuxer import SeekPoint, VideoDemuxer
from figureground.media.video.packets import DecodedFrame, PacketDecoder, PacketRecord
from figureground.media.video.source import TimeRange
from figureground.run_warnings import report_warning


def report_lost_frames(name: str, count: int, first_time: Fraction, is_lower_bound: bool = False) -> None:
    """Warn that the video `name` has lost `count` frames, the first of them at `first_time` seconds.

    With `is_lower_bound`, the file does not declare its length, and `count` may be 0.
    """
    amount = f"{'at least ' if is_lower_bound else ''}{count} {'frame was' if count == 1 else 'frames were'} lost"
    amount = amount if count else "an unknown number of frames was lost"
    message = f"{name} is corrupt or truncated: {amount}, starting at {float(first_time):.2f} s"
    report_warning("frames_lost", message, count or None)


@dataclass
class LossReport:
    """The frames of `time_range` that were lost, or decoded with errors."""

    time_range: TimeRange = field(default_factory=TimeRange)
    lost_count: int = 0
    first_lost_time: Fraction = Fraction(0)
    is_lower_bound: bool = False
    damaged_count: int = 0
    first_damaged_time: Fraction = Fraction(0)

    @property
    def has_lost_frames(self) -> bool:
        return self.lost_count > 0 or self.is_lower_bound

    def add_lost_frames(self, count: int, time: Fraction, interval: Fraction, is_lower_bound: bool = False) -> None:
        """Add `count` frames from `time` on, `interval` seconds apart. With `is_lower_bound`, more may follow."""
        indices = self.time_range.select_frames(count, time, interval)
        if indices or (is_lower_bound and not self.time_range.ends_by(time)):
            if not self.has_lost_frames:
                self.first_lost_time = time + indices.start * interval
            self.lost_count += len(indices)
            self.is_lower_bound |= is_lower_bound

    def add_damaged_frame(self, time: Fraction) -> None:
        """Add a frame in which the decoder concealed errors."""
        if self.time_range.select_frames(1, time, Fraction(1)):
            self.first_damaged_time = self.first_damaged_time if self.damaged_count else time
            self.damaged_count += 1

    def report_warnings(self, name: str) -> None:
        """Warn of the losses of the video `name`, if there are any."""
        if self.has_lost_frames:
            report_lost_frames(name, self.lost_count, self.first_lost_time, self.is_lower_bound)
        if count := self.damaged_count:
            message = f"{name} is corrupt: the decoder concealed errors in {count} frame{'s' * (count > 1)}"
            report_warning("frames_damaged", f"{message}, starting at {float(self.first_damaged_time):.2f} s", count)


class FrameTiming(NamedTuple):
    """A frame's source index, its time and duration in seconds, and its seek point if it is a keyframe."""

    frame_index: int
    time: Fraction
    duration: Fraction
    seek_point: SeekPoint | None


@dataclass
class FrameAccountant:
    """One pass of accounting.

    A frame is lost if its packet gives no frame, or if it falls in a gap between timestamps once the container is
    known to be corrupt. A gap in an intact container is a variable frame rate.

    Attributes:
        time_base, frame_rate: Those of the stream.
        start_offset: The container time, in seconds, at which playback starts.
        report: Receives the losses.
    """

    demuxer: VideoDemuxer
    decoder: PacketDecoder
    resolver: TimestampResolver
    time_base: Fraction
    frame_rate: Fraction
    start_offset: Fraction
    report: LossReport

    def __post_init__(self) -> None:
        self._intervals = deque[Fraction](maxlen=15)
        self._previous: FrameTiming | None = None
        self._previous_record: PacketRecord | None = None
        self.has_interlaced_frames = self._has_lost_frames = False
        self._final_gap_count = self._highest_position = 0

    @property
    def _has_field_packets(self) -> bool:
        """Whether there may be a packet for each field, so that only the timestamps can count the frames."""
        return self.has_interlaced_frames and self.decoder.codec_name == "h264"

    def read_frames(self, seek_point: SeekPoint | None) -> Iterator[tuple[av.VideoFrame, FrameTiming]]:
        """Yield each frame that decodes, from the start or from `seek_point`."""
        if seek_point:
            self.resolver.anchor_timestamp(seek_point.timestamp, seek_point.time)
        for decoded in self.decoder.decode_packets(self.demuxer.read_packets(seek_point)):
            if seek_point and self._previous is None:
                # Frames that are displayed before the keyframe are not part of this pass.
                records = [decoded.record, *decoded.skipped_records]
                first_record = next((record for record in records if record.ordinal == 0), None)
                if first_record is None:
                    continue
                later_records = [record for record in records[1:] if not record.may_precede(first_record)]
                decoded = decoded._replace(skipped_records=later_records)
            if self._is_late(decoded.record):
                continue
            self._previous_record = decoded.record
            self._previous = self._account_for_frame(decoded, seek_point)
            yield decoded.frame, self._previous
        if self._previous:
            self._account_for_end(self._previous)

    def _is_late(self, record: PacketRecord) -> bool:
        """Return whether the frame of `record` falls in a gap that has already been counted as lost."""
        previous = self._previous_record
        if not previous or not self._has_lost_frames or None in (record.timestamp, previous.timestamp):
            return False
        return self.demuxer.has_found_corruption and record.may_precede(previous)

    def _account_for_frame(self, decoded: DecodedFrame, seek_point: SeekPoint | None) -> FrameTiming:
        (frame, record, skipped_records), previous = decoded, self._previous
        self.has_interlaced_frames |= frame.interlaced_frame
        self._highest_position = max(self._highest_position, record.position or 0)
        undecoded_count = sum(not skipped.is_optional for skipped in skipped_records)
        repeat_count, lost_count = len(skipped_records) - undecoded_count, undecoded_count
        has_corruption = self.demuxer.may_have_skipped_frames or (undecoded_count > 0 and self.demuxer.is_fragmented)
        if self._has_field_packets:
            lost_count, has_corruption = 0, has_corruption or self.decoder.has_failed or undecoded_count > 1
        ticks = self.demuxer.get_final_duration(record.timestamp) or record.duration
        duration = ticks * self.time_base if ticks > 0 else 1 / self.frame_rate
        timestamp = frame.dts if record.timestamp is None else record.timestamp
        time = self.resolver.resolve_timestamp(timestamp, duration, lost_count + repeat_count)
        index = previous.frame_index + 1 if previous else seek_point.frame_index if seek_point else 0
        if has_corruption or lost_count:
            interval = self._estimate_interval()
            gap_start = seek_point.time if seek_point else Fraction(0)
            gap_start = previous.time + max(interval, previous.duration) if previous else gap_start
            if has_corruption and (previous or self.demuxer.has_corrupt_start or self._has_field_packets):
                gap_count = max(_count_frames(time - gap_start, interval) - repeat_count - lost_count, 0)
                self._final_gap_count += gap_count * self.demuxer.has_ended
                lost_count += gap_count
            if lost_count:
                interval = (time - previous.time) / (lost_count + 1) if previous else interval
                self.report.add_lost_frames(lost_count, max(time - lost_count * interval, Fraction(0)), interval)
            elif not index and self.demuxer.has_corrupt_start and self.demuxer.has_arbitrary_start_time:
                self.report.add_lost_frames(0, time, interval, is_lower_bound=True)
            index += lost_count
            self._has_lost_frames |= lost_count > 0
        if previous and not lost_count:
            self._intervals.append(time - previous.time)
        if frame.is_corrupt or frame.decode_error_flags:
            self.report.add_damaged_frame(time)
        if record.is_entry_point and record.position is not None:
            return FrameTiming(index, time, duration, SeekPoint(index, time, record.timestamp, record.position))
        return FrameTiming(index, time, duration, None)

    def _account_for_end(self, last: FrameTiming) -> None:
        demuxer, interval = self.demuxer, self._estimate_interval()
        count = sum(not record.is_optional for record in self.decoder.pending_records.values())
        count = count // 2 if self._has_field_packets else count
        count += max(demuxer.count_unread_packets() - self._final_gap_count, 0)
        end_time = last.time + max(interval, last.duration)
        declared_end, is_lower_bound = demuxer.get_declared_end(), False
        if declared_end is not None and demuxer.may_have_skipped_frames:
            declared_count = _count_frames(declared_end - self.start_offset - end_time, interval)
            count = declared_count if declared_count >= 0 else count  # Corrupt data can pass for packets.
        elif not demuxer.has_complete_index and (count or demuxer.has_corruption_after(self._highest_position)):
            count, is_lower_bound = max(count, int(demuxer.has_only_frames and not self.report.lost_count)), True
        self.report.add_lost_frames(count, end_time, interval, is_lower_bound)

    def _estimate_interval(self) -> Fraction:
        """Return the usual time between recent frames. The nominal rate is preferred, since timestamps are rounded."""
        nominal = 1 / self.frame_rate
        measured = median_low(self._intervals) if len(self._intervals) > 2 else nominal
        return nominal if abs(measured - nominal) <= nominal / 10 else measured


def _count_frames(seconds: Fraction, interval: Fraction) -> int:
    """Return the nearest number of intervals in `seconds`, rounding a half down: telecine adds half a frame."""
    return math.ceil(seconds / interval - Fraction(51, 100))
