"""Reads split files: text files that list the sequences or images of a split."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from figureground.errors import FiguregroundError
from figureground.media.listing import IMAGE_SUFFIXES


def read_split_file(path: Path) -> list[list[str]]:
    """Return the components of the first path on each line. A bare name has one component.

    Blank lines and lines that start with # are skipped.
    """
    try:
        content = path.read_bytes()
        text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise FiguregroundError(f"cannot read the split file {path} as UTF-8 text: {error}") from error
    first_path_pattern = re.compile(rf".*?({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=\s)", re.IGNORECASE)
    entries = []
    for line in map(str.strip, text.splitlines()):
        first_path = match[0] if (match := first_path_pattern.match(line)) else line
        if not line.startswith("#") and (components := [part for part in re.split(r"[/\\]", first_path) if part]):
            entries.append(components)
    if not entries:
        raise FiguregroundError(f"the split file {path} has no entries")
    return entries


def match_stored_names(listed_names: Iterable[str], stored_names: Collection[str]) -> dict[str, str]:
    """Map each of `listed_names` to its spelling in `stored_names`, or to itself if it is absent.

    macOS decomposes accents, so a split file and a directory may spell one name with different code points.
    """
    spellings = {unicodedata.normalize("NFC", name): name for name in stored_names}
    spellings |= {name: name for name in stored_names}
    return {
        name: spellings.get(name) or spellings.get(unicodedata.normalize("NFC", name), name) for name in listed_names
    }
