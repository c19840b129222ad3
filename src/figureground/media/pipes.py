"""The bytes of a video, from a file, a file object or a pipe, for several independent readers."""

import io
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, BinaryIO, cast

from figureground.errors import FiguregroundError, wrap_read_errors, wrap_write_errors
from figureground.media.validation import check_input_file

_READ_SIZE = 1 << 20
_SEGMENT_SIZE = 1 << 28


class ByteSource(ABC):
    """Bytes that can be opened more than once.

    Attributes:
        name: Identifies the source in messages.
        path: Its file, if it has one.
        size: The number of bytes; None for a pipe, in which a demuxer must not seek.
        repeatable: Whether a reader may start at any time, and not only before the others have advanced.
    """

    name: str
    path: Path | None = None
    size: int | None = None
    repeatable = True

    @abstractmethod
    def open_reader(self) -> BinaryIO:
        """Return a new reader at offset 0."""

    def retain_bytes(self) -> None:  # noqa: B027
        """Make the source repeatable."""

    def make_seekable(self) -> None:  # noqa: B027
        """Make the source repeatable and set its `size`, which reads a pipe to its end."""

    def read_header(self, size: int) -> bytes:
        """Return the first `size` bytes, or all if there are fewer."""
        with wrap_read_errors(self.name), self.open_reader() as reader:
            return read_exactly(reader, 0, size)


def open_byte_source(source: Path | BinaryIO) -> ByteSource:
    """Open a regular file, or a binary file object from its current position. A file object is never closed."""
    if isinstance(source, Path):
        return _FileSource(source)
    if isinstance(source, io.TextIOBase):
        raise FiguregroundError("a video's file object must be binary, got a text stream")
    with wrap_read_errors(_get_stream_name(source)):
        is_seekable = hasattr(source, "seekable") and source.seekable()
        return _SeekableSource(source) if is_seekable else _PipeSource(source)


def read_exactly(reader: BinaryIO, offset: int, size: int) -> bytes:
    """Return `size` bytes from `offset`; fewer only at the end of `reader`."""
    reader.seek(offset)
    content = b""
    while len(content) < size and (chunk := reader.read(size - len(content))):
        content += chunk
    return content


def _get_stream_name(stream: BinaryIO) -> str:
    name = getattr(stream, "name", None)
    return "standard input" if name == "<stdin>" else name if isinstance(name, str) and name else "the stream"


class _FileSource(ByteSource):
    path: Path

    def __init__(self, path: Path) -> None:
        check_input_file(path)
        self.path, self.name, self.size = path, str(path), path.stat().st_size

    def open_reader(self) -> BinaryIO:
        return self.path.open("rb")


class _StreamSource(ByteSource):
    """One file object, which its readers share."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.name = stream, _get_stream_name(stream)
        self._lock = threading.Lock()
        self._readers = weakref.WeakSet[_Reader]()

    def open_reader(self) -> BinaryIO:
        with self._lock:
            self._readers.add(reader := _Reader(self))
        return cast(BinaryIO, reader)

    @abstractmethod
    def read_at(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes from `offset`; none only at the end."""


class _Reader(io.RawIOBase):
    """An independent position in a shared source."""

    def __init__(self, source: _StreamSource) -> None:
        self._source, self.position = source, 0
        self._error: BaseException | None = None

    def read(self, size: int = -1) -> bytes:
        # FFmpeg calls this, and would take an exception such as KeyboardInterrupt for the end of the file.
        try:
            content = b"" if self._error else self._source.read_at(self.position, size)
        except BaseException as error:
            content, self._error = b"", error
        self.position += len(content)
        return content

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._source.size is not None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self._source.size or 0)[whence], 0)
        return self.position

    def __exit__(self, *_: Any) -> None:
        self.close()
        if self._error:
            raise self._error


class _SeekableSource(_StreamSource):
    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._start = stream.tell()
        stream.seek(0, io.SEEK_END)
        self.size = stream.tell() - self._start
        name = getattr(stream, "name", None)
        self.path = Path(name) if isinstance(name, str) and Path(name).is_file() else None

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._stream.seek(self._start + offset)
            return self._stream.read(size)


class _PipeSource(_StreamSource):
    """Spools a pipe to temporary files on demand, and deletes those that every reader has passed."""

    repeatable = False

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._pipe_lock = threading.Lock()  # Separate, so that waiting for the pipe blocks no other reader.
        self._segments: dict[int, BinaryIO] = {}
        self._spooled_size, self._has_ended = 0, False
        weakref.finalize(self, _close_segments, self._segments)

    def retain_bytes(self) -> None:
        self.repeatable = True

    def make_seekable(self) -> None:
        self.retain_bytes()
        with wrap_read_errors(self.name):
            while not self._has_ended:
                self.read_at(self._spooled_size, 1)
        self.size = self._spooled_size

    def read_at(self, offset: int, size: int) -> bytes:
        while offset >= self._spooled_size and not self._has_ended:
            with self._pipe_lock:
                if offset >= self._spooled_size and not self._has_ended:
                    self._spool_chunk()
        if offset >= self._spooled_size:
            return b""
        with self._lock:
            if (segment := self._segments.get(offset // _SEGMENT_SIZE)) is None:
                raise FiguregroundError(f"{self.name} can be read only once: save it to a file first")
            segment.seek(offset % _SEGMENT_SIZE)
            return segment.read(size)

    def _spool_chunk(self) -> None:
        segment_index, used_size = divmod(self._spooled_size, _SEGMENT_SIZE)
        read_available = getattr(self._stream, "read1", self._stream.read)
        if not (chunk := read_available(min(_READ_SIZE, _SEGMENT_SIZE - used_size))):
            self._has_ended = True
            return
        with self._lock, wrap_write_errors(tempfile.gettempdir()):
            if not used_size:
                self._delete_passed_segments()
                self._segments[segment_index] = tempfile.TemporaryFile()  # noqa: SIM115
            self._segments[segment_index].seek(used_size)
            self._segments[segment_index].write(chunk)
            self._spooled_size += len(chunk)

    def _delete_passed_segments(self) -> None:
        position = min((reader.position for reader in self._readers if not reader.closed), default=0)
        for index in [index for index in self._segments if index < position // _SEGMENT_SIZE - 1]:
            if not self.repeatable:
                self._segments.pop(index).close()


def _close_segments(segments: dict[int, BinaryIO]) -> None:
    for segment in segments.values():
        segment.close()
