"""Makes a client's file names safe on the server's disk, and inside a ZIP that any system extracts."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import PurePosixPath

from figureground.render.naming import fold_file_name

_MAX_NAME_BYTES = 200
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def sanitize_file_name(name: str) -> str:
    """Return `name` as one portable path component, with its extension. A portable name is unchanged."""
    name = "".join(
        character if character.isprintable() and character not in '<>:"/\\|?*' else "_" for character in name
    )
    name = re.sub(r"^\.|[. ]$|^$", "_", name)
    if _WINDOWS_DEVICE_PATTERN.match(name):
        name = f"_{name}"
    if len(name.encode()) > _MAX_NAME_BYTES:
        name = f"{name.encode()[: _MAX_NAME_BYTES - 80].decode(errors='ignore')}~{name[-16:]}"
    return name


def sanitize_directory(directory: str) -> str:
    """Return `directory` as a relative path of portable components, with no "..". It may be empty."""
    return "/".join(sanitize_file_name(part) for part in re.split(r"[/\\]", directory) if part not in ("", ".", ".."))


def make_paths_unique(paths: Iterable[PurePosixPath]) -> Iterator[PurePosixPath]:
    """Yield each path, numbered as in "cat (2).png" if it would collide with an earlier one or with a directory."""
    paths = list(paths)
    used_keys = {fold_file_name(str(parent)) for path in paths for parent in path.parents}
    counters: dict[str, Iterator[int]] = {}
    for path in paths:
        unique_path, numbers = path, counters.setdefault(fold_file_name(str(path)), count(2))
        while (key := fold_file_name(str(unique_path))) in used_keys:
            unique_path = path.with_stem(f"{path.stem} ({next(numbers)})")
        used_keys.add(key)
        yield unique_path
