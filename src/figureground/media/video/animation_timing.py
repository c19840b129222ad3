"""Sets the loop count and the last delay of an animated output."""

import struct
import zlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

_MAX_UINT16 = 65_535


def get_loop_options(muxer: str, play_count: int) -> dict[str, str]:
    """Return the muxer options that make an animation play `play_count` times, or forever if that is 0."""
    if muxer == "gif":  # GIF counts the repetitions after the first play.
        return {"loop": str(-1 if play_count == 1 else min(max(play_count - 1, 0), _MAX_UINT16))}
    option = {"webp": "loop", "apng": "plays"}.get(muxer)
    return {option: str(min(play_count, _MAX_UINT16))} if option else {}


def write_final_delay(path: Path, muxer: str, last_duration: Fraction, total_duration: Fraction) -> None:
    """Correct the last delay of a finished APNG or WebP, which FFmpeg guesses. Durations are in seconds."""
    if muxer not in ("apng", "webp"):
        return
    with path.open("r+b") as file:
        if muxer == "apng":
            _write_apng_delay(file, last_duration)
        else:
            _write_webp_delay(file, total_duration)


def _write_apng_delay(file: BinaryIO, duration: Fraction) -> None:
    if offsets := list(_find_chunks(file, b"fcTL", is_png=True)):
        delay = min(duration, Fraction(_MAX_UINT16))
        delay = delay.limit_denominator(int(_MAX_UINT16 / max(delay, Fraction(1))))
        file.seek(offsets[-1])
        content = bytearray(file.read(26))
        struct.pack_into(">HH", content, 20, delay.numerator, delay.denominator)
        file.seek(offsets[-1])
        file.write(content + zlib.crc32(b"fcTL" + content).to_bytes(4))


def _write_webp_delay(file: BinaryIO, total_duration: Fraction) -> None:
    """Make the delays sum to `total_duration`. The encoder merges equal frames, so the last may stand for several."""
    if offsets := list(_find_chunks(file, b"ANMF", is_png=False)):
        remaining_ms = round(1000 * total_duration)
        for offset in offsets[:-1]:
            file.seek(offset + 12)
            remaining_ms -= int.from_bytes(file.read(3), "little")
        file.seek(offsets[-1] + 12)
        file.write(min(max(remaining_ms, 1), 2**24 - 1).to_bytes(3, "little"))


def _find_chunks(file: BinaryIO, chunk_type: bytes, is_png: bool) -> Iterator[int]:
    """Yield the offset of the content of each chunk of `chunk_type`, in a PNG or a RIFF file."""
    file.seek(8 if is_png else 12)
    while len(header := file.read(8)) == 8:
        size, found_type = struct.unpack(">I4s", header) if is_png else struct.unpack("<4sI", header)[::-1]
        if found_type == chunk_type:
            yield file.tell()
        file.seek(size + (4 if is_png else size % 2), 1)
