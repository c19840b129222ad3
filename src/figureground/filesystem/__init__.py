"""Atomic writes, the ownership rule, format-version checks and the cache directory."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from figureground.errors import FiguregroundError
from figureground.filesystem.atomic import (
    atomic_write,
    atomic_write_directory,
    check_writable_directory,
    write_bytes_atomically,
)
from figureground.filesystem.ownership import check_replaceable

__all__ = [
    "atomic_write",
    "atomic_write_directory",
    "check_format_version",
    "check_replaceable",
    "check_writable_directory",
    "get_cache_directory",
    "write_bytes_atomically",
]


def get_cache_directory() -> Path:
    """Return the directory of compiled graphs and cached training samples."""
    return Path(os.environ.get("FIGUREGROUND_CACHE") or user_cache_path("figureground"))


def check_format_version(path: Path, version: int, supported_version: int) -> None:
    """Raise if the file at `path` declares a `version` newer than `supported_version`."""
    if version > supported_version:
        raise FiguregroundError(
            f"{path} has format {version}, and this release reads up to {supported_version}: upgrade figureground"
        )
