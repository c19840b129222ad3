"""Animated images as a video source."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import count

from PIL import Image

from figureground.errors import wrap_read_errors
from figureground.media.images.reader import decode_pil_image, is_animation, open_image, read_image
from figureground.media.pipes import ByteSource, read_exactly
from figureground.media.validation import MAX_FRAME_PIXELS, check_pixel_count
from figureground.media.video.accounting import report_lost_frames
from figureground.media.video.source import TimeRange, VideoSource
from figureground.structures import Frame

ANIMATION_SIGNATURE = re.compile(rb"GIF8|RIFF....WEBP|\x89PNG.*acTL|....ftypavis", re.DOTALL)
_GIF_TRAILER = b"\x00;"


class Animation(VideoSource):
    """A GIF, or an animated PNG, WebP or AVIF. A non-animated image has one frame."""

    def __init__(self, byte_source: ByteSource, frame_rate: Fraction) -> None:
        self.name, self.frame_rate, self.time_base = byte_source.name, frame_rate, Fraction(1, 1000)
        byte_source.make_seekable()
        assert byte_source.size is not None
        self._file = byte_source.path or byte_source.read_header(byte_source.size)
        with wrap_read_errors(self.name), byte_source.open_reader() as reader:
            self._has_gif_trailer = _GIF_TRAILER in read_exactly(reader, max(byte_source.size - 64, 0), 64)
        with open_image(self._file) as image:
            check_pixel_count(self.name, image.size, MAX_FRAME_PIXELS)
            loop = image.info.get("loop")
            # GIF counts the repetitions after the first play, and plays once if it has no count.
            self.play_count = (1 if loop is None else loop and loop + 1) if image.format == "GIF" else loop or 0
            self._is_animated = image.format == "GIF" or is_animation(image)
            self.frame_size = image.size if self._is_animated else None

    def read_frames(self, time_range: TimeRange) -> Generator[Frame, None, None]:
        for image, index, timestamp, duration in self._seek_frames():
            if time_range.ends_by(timestamp):
                return
            if not time_range.starts_after(timestamp):
                frame = read_image(self._file) if image is None else decode_pil_image(image)
                yield replace(
                    frame, index=index, time=float(timestamp), name=None, source_timestamp=timestamp, duration=duration
                )

    def find_frame_index(self, time: float) -> int | None:
        frames = self._seek_frames()
        return next((index for _, index, start, duration in frames if time + 1e-9 < start + duration), None)

    def _seek_frames(self) -> Iterator[tuple[Image.Image | None, int, Fraction, Fraction]]:
        """Yield the image at each frame, or None if it is not animated, with its index, time and duration."""
        if not self._is_animated:
            yield None, 0, Fraction(0), self._get_duration(None)
            return
        with open_image(self._file) as image:
            first_position = int(image.info.get("default_image", False))  # An APNG's fallback is not a frame.
            declared_count = None if image.format == "GIF" else getattr(image, "n_frames", 1) - first_position
            timestamp = Fraction(0)
            for index in count():
                try:
                    image.seek(first_position + index)
                    image.load()
                except Exception as error:  # Pillow raises nearly every type on corrupt input.
                    if index == 0:
                        raise
                    if declared_count is None:
                        lost_count = int(not (isinstance(error, EOFError) and self._has_gif_trailer))
                    else:
                        lost_count = declared_count - index
                    if lost_count > 0:
                        self.has_lost_frames = True
                        report_lost_frames(self.name, lost_count, timestamp, is_lower_bound=declared_count is None)
                    return
                duration = self._get_duration(image.info.get("duration"))
                yield image, index, timestamp, duration
                timestamp += duration

    def _get_duration(self, delay_ms: float | None) -> Fraction:
        delay_ms = round(delay_ms or 1000 / self.frame_rate)
        return self.time_base * (delay_ms if delay_ms > 10 else 100)  # Browsers use 100 ms for these.
