"""The interface of a video source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from figureground.structures import Frame


@dataclass(frozen=True)
class TimeRange:
    """The half-open interval [start, end) of frame start times, in seconds."""

    start: float = 0.0
    end: float = math.inf

    def starts_after(self, time: Fraction) -> bool:
        """Return whether `time` < `start`, with a tolerance for floating-point rounding."""
        return float(time) + 1e-9 < self.start

    def ends_by(self, time: Fraction) -> bool:
        """Return whether `time` >= `end`, with a tolerance for floating-point rounding."""
        return float(time) + 1e-9 >= self.end

    def select_frames(self, count: int, time: Fraction, interval: Fraction) -> range:
        """Return which of `count` frames, `interval` seconds apart from `time` on, are in the range."""
        offsets = (float(limit - time) - 1e-9 for limit in (self.start, self.end))
        return range(*(math.ceil(min(max(offset / interval, 0), count)) for offset in offsets))


class VideoSource(ABC):
    """A source of frames. A constructor validates what it can without decoding.

    Attributes:
        name: Identifies the source in messages.
        frame_rate: Nominal frames per second.
        time_base: The unit of its timestamps, in seconds.
        duration: Seconds; None if unknown. It may be inaccurate, so it is used only for progress.
        frame_size: The display (width, height); None if it is unknown before decoding.
        play_count: How many times an animation plays; 0 if it loops forever.
        timecode: The SMPTE timecode at time 0, if there is one.
        files: One path per frame, if each frame has its own file.
        repeatable: Whether it can be read more than once.
        has_lost_frames: Whether `read_frames` has found frames missing.
    """

    name: str
    frame_rate: Fraction
    time_base: Fraction
    duration: float | None = None
    frame_size: tuple[int, int] | None = None
    play_count = 0
    timecode: str | None = None
    files: Sequence[Path] = ()
    repeatable = True
    has_lost_frames = False

    @property
    def has_constant_frame_rate(self) -> bool:
        """Whether every frame is known to have the same duration."""
        return self.time_base * self.frame_rate == 1

    @abstractmethod
    def read_frames(self, time_range: TimeRange) -> Generator[Frame, None, None]:
        """Yield the frames in `time_range`. `Frame.index` counts from the source's start."""

    def read_frame_range(self, start_index: int, stop_index: int) -> Generator[Frame, None, None]:
        """Yield the frames whose index is in [`start_index`, `stop_index`)."""
        with closing(self.read_frames(TimeRange())) as frames:
            for frame in frames:
                if start_index <= frame.index < stop_index:
                    yield frame
                if frame.index + 1 >= stop_index:
                    return

    def find_frame_index(self, time: float) -> int | None:
        """Return the index of the frame on display at `time` seconds; None after the end.

        This implementation assumes a constant frame rate.
        """
        return math.floor(time * self.frame_rate + 1e-6)

    def read_frame_times(self) -> dict[int, Fraction]:
        """Map the index of each frame to its time in seconds. A video file is scanned, and normally not decoded."""
        with closing(self.read_frames(TimeRange())) as frames:
            return {frame.index: frame.source_timestamp for frame in frames}

    def make_repeatable(self) -> bool:
        """Prepare to be read more than once, and return whether that is possible. Call it before reading."""
        return self.repeatable
