"""The table of data set layouts, and the rules that match directory and file names against it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from figureground.errors import FiguregroundError, format_truncated_list, wrap_read_errors
from figureground.media.listing import get_natural_sort_key

DatasetKind = Literal["image", "video"]
DirectoryRole = Literal["image", "mask", "depth", "ignored"]

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg"})
_PREDICTION_DIRECTORY = re.compile("proxy|pred|pseudo")


@dataclass(frozen=True)
class DatasetLayout:
    """The directory names of one layout, by role. The names of all layouts of one `kind` are pooled.

    Attributes:
        kind: Selects the matching rule. For "video", a name matches a whole path component, ignoring case, punctuation
            and a final "s"; an earlier mask or ignored name takes precedence. For "image", a name is a lowercase
            regular expression that matches the last word of a directory's name, as in `DUTS-TR-Mask`.
        image: The directories of images or frames.
        mask: The directories of ground-truth masks.
        depth: The directories of depth maps. Image data sets only.
        ignored: Other path components that are not part of a sequence's name. Video data sets only.
    """

    kind: DatasetKind
    image: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    depth: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


DATASET_LAYOUTS = {
    "davis": DatasetLayout(
        "video",
        image=("JPEGImages",),
        mask=("Annotations", "Annotations_unsupervised"),
        ignored=("480p", "1080p", "Full-Resolution"),
    ),
    "davsod": DatasetLayout("video", image=("Imgs",), mask=("GT_object_level",)),
    "fbms": DatasetLayout("video", mask=("GroundTruth",)),
    "generic-video": DatasetLayout("video", image=("frames", "images", "photos", "RGB"), mask=("GT", "masks")),
    "youtube-objects": DatasetLayout("video", mask=("labels",), ignored=("youtube_masks",)),
    "generic-image": DatasetLayout(
        "image",
        image=("images?", "imgs?", "jpegimages", "photos?"),
        mask=("masks?", "ground.?truths?", "annotations?", "labels?", "mattes?", "alphas?"),
    ),
    "rgbd": DatasetLayout("image", image=("rgb",), mask=("gts?",), depth=("depths?", "depth.?maps?")),
}


def find_video_role_rank(relative_path: Path, *roles: DirectoryRole) -> int | None:
    """Return the index of the first video directory name of `roles` that is a component of `relative_path`, or None."""
    components = {normalize_name(part).removesuffix("s") for part in relative_path.parts}
    names = (normalize_name(name).removesuffix("s") for role in roles for name in _list_role_names("video", role))
    return next((rank for rank, name in enumerate(names) if name in components), None)


def find_image_role_directories(root: Path, include_masks: bool = True) -> dict[DirectoryRole, Path]:
    """Return the subdirectory of `root` that has each role in an image data set. Raise if a role is ambiguous."""
    roles: tuple[DirectoryRole, ...] = ("mask", "depth", "image") if include_masks else ("depth", "image")
    # Model predictions, such as proxy_test_masks or pred_masks, must never be used as ground truth.
    candidates = [path for path in list_subdirectories(root) if not _PREDICTION_DIRECTORY.search(path.name.lower())]
    directories = {}
    for role in roles:
        pattern = "|".join(_list_role_names("image", role))
        suffix_matches = [path for path in candidates if re.fullmatch(rf"(.*[-_ ])?({pattern})", path.name.lower())]
        matches = [path for path in suffix_matches if re.fullmatch(pattern, path.name.lower())] or suffix_matches
        if len(matches) > 1:
            names = format_truncated_list(path.name for path in matches)
            raise FiguregroundError(f"{root} must have at most one {role} directory, got {names}")
        if matches:
            directories[role] = matches[0]
    return directories


def normalize_name(name: str) -> str:
    """Return `name` case-folded and without punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def parse_frame_number(path: Path) -> int | None:
    """Return the last integer in the stem of `path`, or None. Earlier digits may belong to the sequence's name."""
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def list_subdirectories(directory: Path) -> list[Path]:
    """List the non-hidden subdirectories of `directory`, in natural order."""
    with wrap_read_errors(directory), os.scandir(directory) as entries:
        names = [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))]
    return sorted((directory / name for name in names), key=get_natural_sort_key)


def walk_directories(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield `directory` and its descendants. Symbolic links are followed, except those that form a cycle."""
    real_directory = directory.resolve()
    if real_directory not in ancestors:
        yield directory
        for subdirectory in list_subdirectories(directory):
            yield from walk_directories(subdirectory, ancestors | {real_directory})


def index_files(files: Iterable[Path], get_key: Callable[[Path], str]) -> dict[str, Path]:
    """Map each key to its file. Raise if two of `files` have the same key."""
    files_by_key: dict[str, Path] = {}
    for file in files:
        if (first_file := files_by_key.setdefault(get_key(file), file)) != file:
            raise FiguregroundError(f"{first_file} and {file.name} belong to the same sample: remove one of them")
    return files_by_key


def _list_role_names(kind: DatasetKind, role: DirectoryRole) -> list[str]:
    return [name for layout in DATASET_LAYOUTS.values() if layout.kind == kind for name in getattr(layout, role)]
