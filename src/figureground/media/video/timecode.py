"""SMPTE timecodes."""

import re
from fractions import Fraction

from av.container import InputContainer

_TIMECODE_PATTERN = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")


def read_timecode(container: InputContainer) -> str | None:
    """Return the first timecode that a stream or the container declares."""
    for metadata in (*(stream.metadata for stream in container.streams), container.metadata):
        for key, value in metadata.items():
            if key.lower() == "timecode" and _TIMECODE_PATTERN.fullmatch(value):
                return value
    return None


def advance_timecode(timecode: str, seconds: Fraction, frame_rate: Fraction) -> str:
    """Return the timecode of the frame `seconds` after `timecode`. A separator other than ":" means drop-frame."""
    match = _TIMECODE_PATTERN.fullmatch(timecode)
    assert match
    hour, minute, second, frame = (int(match[group]) for group in (1, 2, 3, 5))
    rate = max(round(frame_rate), 1)
    # Drop-frame timecode skips the first labels of each minute, except every tenth minute.
    dropped = rate // 15 if match[4] != ":" and rate % 30 == 0 else 0
    minutes = 60 * hour + minute
    count = (60 * minutes + second) * rate + frame - dropped * (minutes - minutes // 10) + round(seconds * frame_rate)
    blocks, remainder = divmod(count, 600 * rate - 9 * dropped)
    count += dropped * (9 * blocks + max(remainder - dropped, 0) // (60 * rate - dropped))
    second, frame = divmod(count, rate)
    return f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}{';' if dropped else ':'}{frame:02}"
