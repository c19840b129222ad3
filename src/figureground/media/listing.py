"""Lists the images and videos in a directory, in natural order."""

import re
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

from figureground.errors import FiguregroundError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif"}
    | {".heic", ".heif", ".hif", ".avif", ".bmp", ".jp2", ".pgm", ".ppm", ".tga"}
    | {".pnm", ".pbm", ".j2k", ".j2c", ".jpf", ".jpx", ".jif", ".dib", ".avifs"}
)
DEPTH_SUFFIXES = IMAGE_SUFFIXES | {".npy", ".pfm"}
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3gpp", ".3g2", ".3gp2", ".f4v", ".lrv", ".lrf", ".ismv", ".mj2", ".mqv"}
    | {".mkv", ".mk3d", ".webm", ".avi", ".divx", ".xvid", ".wmv", ".asf", ".flv", ".ogv", ".ogm", ".rm", ".rmvb"}
    | {".ts", ".mts", ".m2ts", ".m2t", ".tod", ".trp", ".mpg", ".mpeg", ".mpe", ".vob", ".vro", ".mod", ".wtv"}
    | {".mxf", ".gxf", ".dv", ".dif", ".nut", ".y4m", ".ivf", ".amv", ".dav", ".m1v", ".m2v", ".mpv"}
    | {".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".h263", ".obu", ".mjpeg", ".mjpg"}
)
NUMBER_PATTERN = re.compile(r"(\d{9,}\.\d+|\d+)")
"""An integer, or a Unix timestamp with a fraction. After a shorter integer, a period is only a separator."""
_DECIMAL_PATTERN = re.compile(r"(\d+\.\d+|\d+)")


def get_natural_sort_key(
    path: Path, number_pattern: re.Pattern[str] = NUMBER_PATTERN
) -> tuple[list[str | Decimal], str]:
    """Return a case-insensitive key that sorts `2.png` before `10.png`, and Unix timestamps by value."""
    parts = number_pattern.split(path.stem.casefold())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def list_files(directory: Path, suffixes: Collection[str] | None = IMAGE_SUFFIXES) -> list[Path]:
    """List the non-hidden files in `directory` that have one of `suffixes` (any, if None), in natural order."""
    try:
        matching_paths = (path for path in directory.iterdir() if suffixes is None or path.suffix.lower() in suffixes)
        files = [path for path in matching_paths if not path.name.startswith(".") and not path.is_dir()]
    except OSError as error:
        raise FiguregroundError(f"cannot list {directory}: {error.strerror}") from error
    number_pattern = _DECIMAL_PATTERN if _has_decimal_fractions(files) else NUMBER_PATTERN
    return sorted(files, key=lambda path: get_natural_sort_key(path, number_pattern))


def _has_decimal_fractions(files: list[Path]) -> bool:
    """Return whether the stems end in printed floats (0.05, 0.1, 1.0), as opposed to counters (1.9, 1.10)."""
    fractions = {match[1] for path in files if (match := re.search(r"(?<![\d.])\d+\.(\d+)\D*$", path.stem))}
    has_trailing_zero = any(fraction.endswith("0") for fraction in fractions - {"0"})
    return not has_trailing_zero and any(fraction.startswith("0") for fraction in fractions)


def group_by_stem(files: list[Path]) -> dict[str, list[Path]]:
    """Map each stem to its files, in the order of `files`."""
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(file.stem, []).append(file)
    return groups


def index_by_stem(files: list[Path]) -> dict[str, Path]:
    """Map each stem to its file. Raise if two of `files` have the same stem."""
    groups = group_by_stem(files)
    for group in groups.values():
        if len(group) > 1:
            raise FiguregroundError(f"{group[0]} and {group[1]} differ only in their extension: keep one of them")
    return {stem: group[0] for stem, group in groups.items()}
