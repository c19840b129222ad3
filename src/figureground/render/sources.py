"""Expands a user's source argument into individual images and videos."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from figureground.errors import FiguregroundError, format_truncated_list
from figureground.media.images.reader import is_animation, is_image_file, is_in_memory_image, open_image
from figureground.media.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files
from figureground.media.recordings import find_recording
from figureground.media.video.decoder import VideoFile

SourceKind = Literal["auto", "video", "image"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One image or one video. `value` is what `Model.image` or `Model.video` takes.

    Attributes:
        depth_path: An image's depth map, if its directory is an RGB-D recording.
    """

    value: Any
    is_image: bool
    depth_path: Path | None = None

    @property
    def path(self) -> Path | None:
        return Path(self.value) if is_path(self.value) else None


def is_path(value: object) -> bool:
    """Return whether `value` is a string or a path."""
    return isinstance(value, str | os.PathLike)


def is_directory(value: Any) -> bool:
    """Return whether `value` is the path of an existing directory."""
    return is_path(value) and os.path.isdir(value)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)


def detect_source_kind(path: Path) -> Literal["video", "image"] | None:
    """Classify a file by its extension or, if that is not a known one, by its content. None means unsupported."""
    if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        return "image" if is_image_file(path) else "video"
    with suppress(FiguregroundError), open_image(path) as image:
        return "video" if is_animation(image) else "image"
    with suppress(FiguregroundError):
        VideoFile(path)
        return "video"
    return None


def expand_source(value: Any, kind: SourceKind, has_single_output: bool) -> list[Source]:
    """Return `value` as one source or, if it is a directory of images or of videos, as one source per file.

    A directory of images is one video if `kind` says so, or if it is "auto" and they all go to a single output file.
    """
    if not is_directory(value):
        if kind != "auto":
            return [Source(value, kind == "image")]
        if is_path(value):
            return [Source(value, detect_source_kind(Path(value)) == "image")]
        return [Source(value, is_in_memory_image(value) and getattr(value, "ndim", 3) < 4)]
    all_files = list_files(Path(value), None)
    images, videos = (
        [file for file in all_files if file.suffix.lower() in suffixes] for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
    )
    use_images, depth_paths = kind == "image" or len(images) > len(videos), {}
    if (use_images or not videos) and (recording := find_recording(Path(value))):
        use_images, images, depth_paths = True, recording.image_paths, recording.depth_paths
    if not (files := images if use_images else videos):
        raise FiguregroundError(f"{value} contains no {'images' if kind == 'image' else 'images or videos'}")
    if skipped_files := sorted(set(all_files) - {*files, *depth_paths.values()}):
        skipped_names = format_truncated_list(file.name for file in skipped_files)
        log.info("reading the %s in %s, and skipping %s", "images" if use_images else "videos", value, skipped_names)
    if use_images and (kind == "video" or (kind == "auto" and has_single_output and len(images) > 1)):
        return [Source(value, is_image=False)]
    return [Source(file, use_images, depth_paths.get(file)) for file in files]
