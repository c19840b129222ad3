"""Finds where a container's structure is corrupt. Demuxers skip such data, or stop at it, without an error."""

import math
import re
import threading
import zlib
from collections.abc import Callable
from functools import partial
from typing import BinaryIO, NamedTuple

from figureground.media.pipes import read_exactly


class _Element(NamedTuple):
    """One element of a container, in bytes. `step` is its header's size if its children are validated too."""

    step: int
    size: int
    starts_frame: bool = False


_Parser = Callable[[bytes], _Element | None]
_END_OF_MEDIA = _Element(0, 0)
_MAX_FILE_SIZE = 1 << 43
_VIDEO_CD_SECTOR_SIZE = 2324
_FOURCC_PATTERN = re.compile(rb"[ -~]{4}")
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))

_EBML_PARENT_IDS = (0x18538067, 0x1F43B675, 0xA0)  # Segment, Cluster, BlockGroup
_EBML_BLOCK_IDS = (0xA3, 0xA1)
_EBML_OTHER_IDS = frozenset(
    {0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367}
    | {0xEC, 0xBF, 0xE7, 0xA7, 0xAB, 0x5854, 0x75A1, 0x9B, 0xFA, 0xFB, 0xA4, 0x75A2, 0x8E}
)


def _parse_matroska(header: bytes) -> _Element | None:
    id_length = 9 - header[0].bit_length()
    size_length = 9 - header[id_length].bit_length()
    element_id, header_size = int.from_bytes(header[:id_length]), id_length + size_length
    if id_length > 4 or size_length > 8:
        return None
    unknown_size = (1 << 7 * size_length) - 1
    size = int.from_bytes(header[id_length:header_size]) & unknown_size
    if element_id in _EBML_PARENT_IDS:
        return _Element(header_size, header_size + (0 if size == unknown_size else size))
    if element_id in _EBML_OTHER_IDS or (element_id in _EBML_BLOCK_IDS and header[header_size] >= 0x40):
        return _Element(header_size + size, header_size + size)
    return None


def _parse_mp4(header: bytes) -> _Element | None:
    size, box_type = int.from_bytes(header[:4]), header[4:8]
    size = int.from_bytes(header[8:16]) if size == 1 else size
    if box_type == b"mfra" or (box_type == b"mdat" and size == 0):
        return _END_OF_MEDIA
    if size < 8 or not _FOURCC_PATTERN.match(box_type):
        return None
    return _Element(8 if box_type in (b"moof", b"traf") else size, size)


def _parse_avi(header: bytes) -> _Element | None:
    size = int.from_bytes(header[4:8], "little")
    if header[:4] in (b"RIFF", b"LIST"):
        return _Element(12, 12 if size == 0xFFFFFFFF else 8 + size)
    return _Element(8 + size + size % 2, 8 + size) if _FOURCC_PATTERN.match(header) else None


def _parse_flv(header: bytes) -> _Element | None:
    size = 4 + (int.from_bytes(header[5:9]) if header.startswith(b"FLV") else 11 + int.from_bytes(header[1:4]))
    is_tag = header[0] in (8, 9, 18) and header[8:11] == bytes(3)
    return _Element(size, size, header[0] == 9) if is_tag or header.startswith(b"FLV") else None


def _parse_video_cd(header: bytes) -> _Element | None:
    """Parse a program stream that is padded with zeros."""
    padding = len(header) - len(header.lstrip(b"\0")) - 2
    return _Element(padding, 0) if padding > 0 else _parse_program_stream(header)


def _parse_program_stream(header: bytes) -> _Element | None:
    if not header.startswith(b"\0\0\1") or header[3] < 0xB9:
        return None
    pack_header_size = 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
    size = {0xB9: 4, 0xBA: pack_header_size}.get(header[3], 6 + int.from_bytes(header[4:6]))
    return _Element(size, size)


def _parse_ivf(header: bytes) -> _Element | None:
    size = 32 if header.startswith(b"DKIF") else 12 + int.from_bytes(header[:4], "little")
    return _Element(size, size) if size > 12 else None


def _parse_mxf(header: bytes) -> _Element | None:
    length_size = header[16] & 0x7F if header[16] >= 0x80 else 0
    size = 17 + length_size + (int.from_bytes(header[17 : 17 + length_size]) if length_size else header[16])
    return _Element(size, size) if header.startswith(b"\x06\x0e\x2b\x34") else None


def _parse_ogg(header: bytes) -> _Element | None:
    size = 27 + header[26] + sum(header[27 : 27 + header[26]])
    # Ogg's CRC is zlib's with the bit order reversed, and without its inversions.
    page = (header[:22] + bytes(4) + header[26:size]).translate(_REVERSED_BITS)
    checksum = (zlib.crc32(page, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_REVERSED_BITS)
    return _Element(size, size) if header.startswith(b"OggS") and checksum == header[22:26] else None


def _parse_asf(header: bytes) -> _Element | None:
    size = int.from_bytes(header[16:24], "little")
    return _Element(size, size) if size > 50 else _END_OF_MEDIA  # A streamed data object declares no content.


def _parse_transport_stream(size: int, sync_offset: int, video_pid: int, header: bytes) -> _Element | None:
    starts_frame = int.from_bytes(header[sync_offset + 1 : sync_offset + 3]) & 0x5FFF == 0x4000 | video_pid
    return _Element(size, size, starts_frame) if header[sync_offset] == 0x47 else None


_PARSERS: dict[str, _Parser] = {
    "matroska": _parse_matroska,
    "mov": _parse_mp4,
    "avi": _parse_avi,
    "flv": _parse_flv,
    "mpeg": _parse_program_stream,
    "ivf": _parse_ivf,
    "mxf": _parse_mxf,
    "ogg": _parse_ogg,
    "asf": _parse_asf,
}
_HEADER_SIZE, _MAX_OGG_PAGE_SIZE = 32, 65_307


def _create_transport_stream_parser(file_header: bytes, video_pid: int) -> tuple[_Parser | None, int]:
    """Return a parser for the packet size in `file_header`, and the offset of the first packet."""
    for size, sync_offset in ((188, 0), (192, 4), (204, 0)):
        for start in range(size):
            if set(file_header[start + sync_offset :: size][:5]) == {0x47}:
                return partial(_parse_transport_stream, size, sync_offset, video_pid), start
    return None, 0


class CorruptionDetector:
    """Follows the chain of a container's elements as far as it has been demuxed. Readers on any thread may share it.

    Attributes:
        corrupt_offset: The lowest byte offset at which corruption or truncation was found; infinity if none was.
        last_corrupt_offset: The highest such offset; -1 if none was found.
        can_validate: Whether the format's structure is known.
    """

    def __init__(self, format_name: str | None, file_header: bytes, stream_id: int) -> None:
        self._parser, self._offset = _PARSERS.get(format_name or ""), 0
        if format_name == "mpegts":
            self._parser, self._offset = _create_transport_stream_parser(file_header, stream_id)
        elif format_name == "mpeg" and file_header.startswith((b"\0\0\1\xba", bytes(4)), _VIDEO_CD_SECTOR_SIZE):
            self._parser = _parse_video_cd
        self.can_validate = self._parser is not None
        self.corrupt_offset, self.last_corrupt_offset = math.inf, -1
        self._element_offset = self._declared_size = 0
        self._header_size = _MAX_OGG_PAGE_SIZE if format_name == "ogg" else _HEADER_SIZE
        self._parent_ends = [_MAX_FILE_SIZE]
        self._lock = threading.Lock()

    def record_corruption(self, offset: int) -> None:
        """Record corruption at `offset` that the demuxer has found."""
        self.corrupt_offset = min(self.corrupt_offset, offset)
        self.last_corrupt_offset = max(self.last_corrupt_offset, offset)

    def validate_until(self, reader: BinaryIO, end_offset: float, previous_offset: float = math.inf) -> None:
        """Validate the elements that start before `end_offset`.

        Args:
            reader: A reader of the source.
            end_offset: The offset of the packet that was just demuxed, or infinity at the end of the file.
            previous_offset: The offset of the packet before it. A frame between the two was dropped by the demuxer.
        """
        with self._lock:
            while self._parser and self._offset < end_offset:
                header = read_exactly(reader, self._offset, self._header_size)
                element = self._parser(header.ljust(self._header_size, b"\0")) if header else None
                if element and element.step and self._enter_element(element):
                    if element.starts_frame and self._offset > previous_offset:
                        self.record_corruption(self._offset)
                    self._element_offset = self._offset
                    self._declared_size = max(self._declared_size, self._offset + element.size)
                    self._offset += element.step
                    continue
                self._parser = None
                # An incorrect size makes the next header invalid, so the previous element is the one recorded.
                if element != _END_OF_MEDIA and (header or not read_exactly(reader, self._declared_size - 1, 1)):
                    self.record_corruption(self._element_offset + 1)
                    self.record_corruption(self._offset)
        if end_offset < math.inf:
            reader.seek(int(end_offset))  # A pipe retains the bytes from its slowest reader on.

    def _enter_element(self, element: _Element) -> bool:
        """Return whether `element`, at the current offset, ends inside its parent."""
        while self._parent_ends[-1] <= self._offset:
            self._parent_ends.pop()
        if (end := self._offset + element.size) > self._parent_ends[-1] or end >= _MAX_FILE_SIZE:
            return False
        if element.step < element.size:
            self._parent_ends.append(end)
        return True
