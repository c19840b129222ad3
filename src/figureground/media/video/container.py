"""Opens a video with FFmpeg's protocols disabled, and makes its timestamps monotonic."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, BinaryIO

import av
import av.filter
from av.container import InputContainer
from av.format import Flags
from av.stream import Stream

from figureground.errors import FiguregroundError, format_error, wrap_read_errors
from figureground.media.pipes import ByteSource

_SUPPORTED_FORMATS = "use a video such as MP4, MOV, MKV, WebM or AVI, or a JPEG, PNG, WebP, HEIC, AVIF or TIFF image"
# FFmpeg would find an embedded image or stream in these, or read other files.
_SIGNATURES = {
    "a playlist": rb"#EXTM3U|ffconcat|v=0\r?\n|<\?xml",
    "a PDF document": rb"%PDF-",
    "a Photoshop document": rb"8BPS",
    "an archive or a document": rb"PK\x03\x04|Rar!|\xd0\xcf\x11\xe0|%!PS|.{257}ustar",
    "an image with the wrong extension": rb".{4}ftyp(heic|heix|mif1|avif|crx )",
}
_TEXT_FORMATS = ("tty", "bin", "xbin", "idf", "adf")  # These demuxers render a text file as video.
_IMAGE_FORMAT_PATTERN = re.compile(r"(?!jpeg_|png_|ppm_|pgm_|bmp_|webp_)\w+_pipe|image2|ico|iff|fits|ktx|astc")
_MAX_CONSECUTIVE_ERRORS = 1000
MAX_GAP_SECONDS = 3600
"""A longer interval between frames is a discontinuity in the timestamps."""


@contextmanager
def open_container(source: ByteSource) -> Iterator[InputContainer]:
    """Open `source` for demuxing. An exception in the block becomes a `FiguregroundError` that names it."""
    name, header = source.name, source.read_header(512)
    if not header:
        raise FiguregroundError(f"{name} is empty")
    for description, signature in _SIGNATURES.items():
        if re.match(signature, header, re.DOTALL):
            raise FiguregroundError(f"{name} is {description}, which is not supported: {_SUPPORTED_FORMATS}")
    with wrap_read_errors(name), source.open_reader() as file:
        try:
            container = _open_with_fallback(file)
        except (av.FFmpegError, OSError) as error:
            raise FiguregroundError(
                f"{name} is corrupt, incomplete or not a video ({format_error(error)}): {_SUPPORTED_FORMATS}"
            ) from error
        with container:
            format_name = container.format.name
            has_embedded_jpeg = format_name == "mjpeg" and not header.startswith((b"\xff\xd8", b"--"))
            if format_name in _TEXT_FORMATS or _IMAGE_FORMAT_PATTERN.fullmatch(format_name) or has_embedded_jpeg:
                raise FiguregroundError(f"{name} is not a video: {_SUPPORTED_FORMATS}")
            # PyAV enables PTS generation, which delays and reorders H.264 frames in AVI.
            container.flags &= ~av.container.Flags.gen_pts.value  # type: ignore[operator]
            yield container


def _open_with_fallback(file: BinaryIO) -> InputContainer:
    # Python opens the file and no protocol is allowed, so FFmpeg cannot open any other resource.
    options = {"protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options)
    except (av.FFmpegError, OSError):
        # With seeking, a demuxer reads every fragment's header at once, and fails if any is corrupt.
        file.seek(0)
        return av.open(SimpleNamespace(read=file.read), "r", container_options=options)


def get_format_name(container: InputContainer) -> str:
    """Return the demuxer's first name: "mov" for MP4 too, and "matroska" for WebM too."""
    return container.format.name.split(",")[0]


def demux_packets(container: InputContainer, stream: Stream, on_error: Callable[[], object]) -> Iterator[av.Packet]:
    """Yield the packets of `stream`, without the final flush packet. After corrupt data, call `on_error` and go on."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_ERRORS:
        try:
            for packet in container.demux(stream):
                error_count = 0
                if packet.size or packet.dts is not None:
                    yield packet
            return
        except (av.FFmpegError, OSError) as error:
            if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:  # EINVAL: an invalid seek
                raise
            error_count += 1
            on_error()


def to_fraction(ratio: av.AVRational) -> Fraction:
    """Convert an FFmpeg `ratio` to a `Fraction`; 0 if it is unset."""
    return Fraction(ratio.num, ratio.den) if ratio else Fraction(0)


def run_filter_graph(graph: av.filter.Graph | None, frame: av.VideoFrame | av.AudioFrame | None) -> Iterator[Any]:
    """Push `frame` into `graph`, or None to flush it, and yield the available output frames."""
    if graph is not None:
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.pull()


class TimestampResolver:
    """Assigns strictly increasing times to one stream's frames or packets, in seconds from `start_offset`.

    A timestamp is kept unless it is missing, repeated or discontinuous, as between concatenated recordings.
    """

    def __init__(self, container: InputContainer, time_base: Fraction, start_offset: Fraction) -> None:
        self._time_base = time_base
        self._offset = -start_offset
        self._max_gap = 10 if container.format.flags & Flags.ts_discont.value else MAX_GAP_SECONDS  # type: ignore[operator]
        self._previous_time: Fraction | None = None
        self._expected_time = Fraction(0)

    def anchor_timestamp(self, pts: int | None, time: Fraction) -> None:
        """Continue from a frame after a seek: its `pts` maps to `time`."""
        self._expected_time = time
        if pts is not None:
            self._offset = time - pts * self._time_base

    def resolve_timestamp(self, pts: int | None, duration: Fraction, skipped_count: int = 0) -> Fraction:
        """Return the next frame's or packet's time.

        Args:
            pts: Its timestamp in time base units.
            duration: Its duration in seconds.
            skipped_count: The number of frames that are known to be missing before it.
        """
        self._expected_time += skipped_count * duration
        time = self._expected_time if pts is None else pts * self._time_base + self._offset
        if self._previous_time is not None:
            if not -Fraction(1, 10) < time - self._previous_time < self._max_gap + skipped_count * duration:
                self._offset += self._expected_time - time
                time = self._expected_time
            time = max(time, self._previous_time + self._time_base)
        self._previous_time, self._expected_time = time, time + duration
        return time
