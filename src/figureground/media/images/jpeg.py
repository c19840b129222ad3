"""Decodes a JPEG that has all of its pixels but no end-of-image marker, as some cameras and messengers write them."""

import io
import re

from PIL import Image

_START_OF_SCAN = 0xDA
_MARKER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_OF_IMAGE = b"\xff\xd9"


def decode_unterminated_jpeg(data: bytes, component_count: int) -> Image.Image | None:
    """Decode `data`, ignoring what follows its last scan. Return None if any coefficient is missing."""
    if (end := _find_end_of_scans(data, component_count)) is None:
        return None
    # libjpeg pads a short scan silently. A complete one decodes the same whatever follows it.
    first, second = (Image.open(io.BytesIO(data[:end] + 64 * padding + _END_OF_IMAGE)) for padding in (b"\0", b"\xaa"))
    return first if first.tobytes() == second.tobytes() else None


def _find_end_of_scans(data: bytes, component_count: int) -> int | None:
    """Return the offset at which the scan that completes the image ends; None if there is no such scan."""
    offset, missing_coefficient_count = 2, 64 * component_count
    while missing_coefficient_count > 0:
        if (marker := _MARKER_PATTERN.search(data, offset)) is None:
            return None
        offset = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if offset > len(data):
            return None
        if marker[0][1] == _START_OF_SCAN:
            first_coefficient, last_coefficient, approximation_bits = data[offset - 3 : offset]
            if approximation_bits & 0x0F == 0:  # The scan holds these coefficients' least significant bit.
                missing_coefficient_count -= data[marker.end() + 2] * (last_coefficient - first_coefficient + 1)
    marker = _MARKER_PATTERN.search(data, offset)
    # An appended file can look like the rest of a truncated scan, so the scan ends where that file starts.
    video_offset = data.find(b"ftyp", offset) - 4
    return min(marker.start() if marker else len(data), video_offset if video_offset > 0 else len(data))
