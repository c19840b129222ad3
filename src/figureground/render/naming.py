"""The extensions and names of output files, and the names of depth directories."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from figureground.errors import FiguregroundError
from figureground.media.formats import IMAGE_FORMATS, VIDEO_FORMATS
from figureground.media.video.stream import VideoStream
from figureground.render.annotations import DOCUMENT_EXTENSIONS, YOLO_EXTENSION
from figureground.structures import Frame

FRAME_EXTENSIONS = (*IMAGE_FORMATS, YOLO_EXTENSION)
"""The formats in which a video is written as a directory with a file per frame."""
IMAGE_OUTPUT_EXTENSIONS = (*FRAME_EXTENSIONS, *DOCUMENT_EXTENSIONS)
VIDEO_OUTPUT_EXTENSIONS = (*VIDEO_FORMATS, *DOCUMENT_EXTENSIONS)
OUTPUT_EXTENSIONS = frozenset(IMAGE_OUTPUT_EXTENSIONS + VIDEO_OUTPUT_EXTENSIONS)


def normalize_extension(extension: str) -> str:
    """Return `extension` in lower case, without a leading dot."""
    return extension.lower().removeprefix(".")


def check_output_extension(extension: str, alternative: str = "") -> None:
    """Raise unless a normalized `extension` can be written. `alternative` is appended to the error message."""
    if extension not in OUTPUT_EXTENSIONS:
        supported = ", ".join(sorted(OUTPUT_EXTENSIONS))
        raise FiguregroundError(f"cannot write .{extension}: choose from {supported}{alternative}")


def fold_file_name(name: str) -> str:
    """Return a key that is equal for names which a case-insensitive or Unicode-normalizing file system confuses."""
    return unicodedata.normalize("NFC", name).casefold()


def count_stems(stems: Iterable[str]) -> Counter[str]:
    """Count `stems` by their folded form."""
    return Counter(map(fold_file_name, stems))


def choose_output_name(source_path: Path, stem_counts: Counter[str], extension: str | None) -> str:
    """Name an output after its source's stem or, if another source shares the stem, after its full name.

    Args:
        source_path: The source file.
        stem_counts: From `count_stems`, over all sources that are written to the same directory.
        extension: The output's extension; None for a directory of frames.
    """
    name = source_path.stem if stem_counts[fold_file_name(source_path.stem)] == 1 else source_path.name
    return name if extension is None else f"{name}.{extension}"


def get_video_depth_directory(depth_directory: Path, video_path: Path) -> Path:
    """Return where a video's depth maps are, given a `depth_directory` that several sources share."""
    return depth_directory / video_path.stem


def get_frame_file_name(frame: Frame, video: VideoStream, extension: str) -> str:
    """Return the name of `frame` in a directory of frames: that of its source file, or else its source index."""
    return f"{frame.name}.{extension}" if video.source.files else format_frame_name(frame.index, extension)


def format_frame_name(index: int, extension: str) -> str:
    """Return the file name of a frame that has no source file of its own."""
    return f"{index:05d}.{extension}"
