"""Pairs images with depth maps by file name, and recognizes the directory layouts of RGB-D recordings."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

from figureground.errors import FiguregroundError, format_truncated_list, wrap_read_errors
from figureground.media.listing import DEPTH_SUFFIXES, IMAGE_SUFFIXES, NUMBER_PATTERN, VIDEO_SUFFIXES, list_files
from figureground.run_warnings import report_warning

MAX_TIME_OFFSET = Decimal("0.05")
"""The maximum difference in seconds between the Unix timestamps of an image and its depth map."""

_DEPTH_WORDS = frozenset({"depth", "depths", "depthmap", "depthmaps"})
_COLOR_WORDS = frozenset({"color", "colors", "colour", "rgb"})
_IMAGE_WORDS = _COLOR_WORDS | {"image", "images", "img", "imgs"}
_REGISTERED_WORDS = frozenset({"aligned", "registered", "transformed"})
_ROLE_WORDS = _DEPTH_WORDS | _IMAGE_WORDS | _REGISTERED_WORDS
_MIN_CLOCK_INTERVAL = 1000  # Regularly spaced numbers at least this far apart are a device's clock, not indices.


@dataclass(frozen=True)
class Recording:
    """The color images of an RGB-D recording in natural order, and the depth map of each that has one."""

    image_paths: list[Path]
    depth_paths: dict[Path, Path]


def find_recording(directory: Path) -> Recording | None:
    """Return the recording in `directory` or in its color and depth subdirectories; None if it has neither layout."""
    files = list_files(directory, DEPTH_SUFFIXES | VIDEO_SUFFIXES)
    image_paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    if not image_paths:
        has_videos = any(path.suffix.lower() in VIDEO_SUFFIXES for path in files)
        return None if has_videos else _find_split_recording(directory)
    if not (depth_paths := _select_depth_maps(files)):
        return None
    image_paths = [path for path in image_paths if not _has_word(path.stem, _DEPTH_WORDS)]
    if not (pairs := _match_files(image_paths, depth_paths)):
        return None
    if all(_has_word(path.stem, _COLOR_WORDS) for path in pairs):  # The other images are labels or infrared.
        image_paths = [path for path in image_paths if _has_word(path.stem, _COLOR_WORDS)]
    return Recording(image_paths, pairs)


def pair_depth_maps(image_paths: Sequence[Path], directory: Path, warn_unpaired: bool = True) -> dict[Path, Path]:
    """Map each of `image_paths` to its depth map in `directory`. Unpaired images are omitted."""
    depth_paths = list_files(directory, DEPTH_SUFFIXES)
    if any(parent.exists() and parent.samefile(directory) for parent in {path.parent for path in image_paths}):
        depth_paths = _select_depth_maps(depth_paths)
        if not depth_paths or any(_has_word(path.stem, _DEPTH_WORDS) for path in image_paths):
            raise FiguregroundError(
                f"{directory} contains the input images: depth maps must be in a separate directory, "
                'or be the only files with "depth" in their names'
            )
    if not (pairs := _match_files(image_paths, depth_paths) or _match_by_number(image_paths, depth_paths)):
        raise FiguregroundError(
            f"no depth map in {directory} has the stem, number or timestamp of an image, such as {image_paths[0].name}"
        )
    if any(image_path.samefile(depth) for image_path, depth in pairs.items() if image_path.exists() and depth.exists()):
        raise FiguregroundError(f"{directory} contains the input images: depth maps must be in a separate directory")
    unpaired_paths = sorted(set(depth_paths) - set(pairs.values()))
    if warn_unpaired and unpaired_paths and _find_time_tolerance(depth_paths) is None:
        names = format_truncated_list(path.name for path in unpaired_paths)
        report_warning("depth_unused", f"no image for the depth maps {names}", len(unpaired_paths))
    return pairs


def list_frame_depth_maps(frame_paths: Sequence[Path], pairs: dict[Path, Path]) -> list[Path | None]:
    """Return each frame's depth map. Only a timestamped frame may have none, because sensors drop frames."""
    if unpaired_paths := [path for path in frame_paths if path not in pairs]:
        directory, names = next(iter(pairs.values())).parent, (path.name for path in unpaired_paths)
        message = f"{directory} has no depth map for {format_truncated_list(names)}"
        if _find_time_tolerance(frame_paths) is None:
            raise FiguregroundError(message)
        report_warning("depth_unused", f"{message}, so only color is used there", len(unpaired_paths))
    return [pairs.get(path) for path in frame_paths]


def _find_split_recording(directory: Path) -> Recording | None:
    with wrap_read_errors(directory):
        subdirectories = sorted(path for path in directory.iterdir() if path.is_dir() and not path.name.startswith("."))
    depth_directories = [path for path in subdirectories if _has_word(path.name, _DEPTH_WORDS)]
    image_directories = [
        path for path in subdirectories if _has_word(path.name, _IMAGE_WORDS) and path not in depth_directories
    ]
    if not depth_directories or not image_directories:
        return None
    registered_directories = [path for path in depth_directories if _has_word(path.name, _REGISTERED_WORDS)]
    depth_directories = registered_directories or depth_directories
    if len(depth_directories) > 1 or len(image_directories) > 1:
        names = format_truncated_list(path.name for path in image_directories + depth_directories)
        raise FiguregroundError(
            f"{directory} has several color or depth directories ({names}): give one as the source and one as depth"
        )
    if not (image_paths := list_files(image_directories[0])):
        return None
    return Recording(image_paths, pair_depth_maps(image_paths, depth_directories[0], warn_unpaired=False))


def _select_depth_maps(files: Sequence[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in DEPTH_SUFFIXES and _has_word(path.stem, _DEPTH_WORDS)]


def _match_files(image_paths: Sequence[Path], depth_paths: Sequence[Path]) -> dict[Path, Path]:
    """Pair each image by its stem, else by its stem without role words, else by the nearest timestamp."""
    pairs = _match_by_key(image_paths, depth_paths, lambda path: path.stem)
    claimed_paths = set(pairs.values())
    pairs |= _match_by_key(
        [path for path in image_paths if path not in pairs],
        [path for path in depth_paths if path not in claimed_paths],
        _get_sample_key,
    )
    return _match_by_timestamp([path for path in image_paths if path not in pairs], depth_paths) | pairs


def _match_by_key(
    image_paths: Sequence[Path], depth_paths: Sequence[Path], get_key: Callable[[Path], Hashable]
) -> dict[Path, Path]:
    groups: dict[Hashable, list[Path]] = {}
    for path in depth_paths:
        groups.setdefault(get_key(path), []).append(path)
    pairs = {}
    for image_path in image_paths:
        if len(group := groups.get(get_key(image_path), [])) > 1:
            raise FiguregroundError(
                f"{group[0]} and {group[1].name} are both depth maps of {image_path.name}: keep one of them"
            )
        if group:
            pairs[image_path] = group[0]
    return pairs


def _match_by_number(image_paths: Sequence[Path], depth_paths: Sequence[Path]) -> dict[Path, Path]:
    """Pair two sequences whose names differ, if their last numbers are distinct and the same on both sides."""
    image_numbers, depth_numbers = (
        set(map(_parse_last_number, paths)) - {None} for paths in (image_paths, depth_paths)
    )
    if image_numbers != depth_numbers or not len(image_numbers) == len(image_paths) > 1:
        return {}
    return _match_by_key(image_paths, depth_paths, _parse_last_number)


def _match_by_timestamp(image_paths: Sequence[Path], depth_paths: Sequence[Path]) -> dict[Path, Path]:
    if not image_paths or (tolerance := _find_time_tolerance(depth_paths)) is None:
        return {}
    paths_by_time = {time: path for path in depth_paths if (time := _parse_last_number(path)) is not None}
    times, pairs = sorted(paths_by_time), {}
    for image_path in image_paths:
        if (time := _parse_last_number(image_path)) is not None:
            index = bisect_left(times, time)
            offset, nearest_time = min((abs(other - time), other) for other in times[max(index - 1, 0) : index + 1])
            if offset <= tolerance:
                pairs[image_path] = paths_by_time[nearest_time]
    return pairs


def _find_time_tolerance(paths: Sequence[Path]) -> Decimal | None:
    """Return the maximum offset of a pair, in the units of the timestamps in `paths`; None if they are not a clock."""
    times = sorted({time for path in paths if (time := _parse_last_number(path)) is not None})
    if not times or len(times) < len(paths):
        return None
    for ticks_per_second in (1, 10**3, 10**6, 10**9):
        if times[0] >= 10**9 * ticks_per_second and times[-1] < 3 * 10**9 * ticks_per_second:
            return MAX_TIME_OFFSET * ticks_per_second
    intervals = [later - earlier for earlier, later in pairwise(times)]
    if len(intervals) < 2 or (interval := median(intervals)) < _MIN_CLOCK_INTERVAL:
        return None
    regular_count = sum(abs(other - interval) < interval / 20 for other in intervals)
    return interval / 2 if regular_count > max(1, len(intervals) / 2) else None


def _get_sample_key(path: Path) -> tuple[str | Decimal, ...]:
    """Return the words and numbers of the stem, without role words: `frame-007.color` gives ("frame", 7)."""
    key: list[str | Decimal] = []
    for index, part in enumerate(NUMBER_PATTERN.split(path.stem)):
        key += [Decimal(part)] if index % 2 else [word for word in _split_words(part) if word not in _ROLE_WORDS]
    return tuple(key)


def _parse_last_number(path: Path) -> Decimal | None:
    numbers = NUMBER_PATTERN.findall(path.stem)
    return Decimal(numbers[-1]) if numbers else None


def _has_word(name: str, words: frozenset[str]) -> bool:
    return not words.isdisjoint(_split_words(name))


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())
