"""Checks that keep outputs from replacing inputs or other existing files."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from figureground.errors import FiguregroundError, format_truncated_list, wrap_read_errors
from figureground.filesystem import check_replaceable, check_writable_directory
from figureground.media.video.stream import VideoStream
from figureground.run_warnings import report_warning


class ProtectedInputs:
    """The paths among `inputs`, identified by device and inode so that links to them also match."""

    def __init__(self, inputs: Iterable[object]) -> None:
        self._file_ids = {_get_file_id(path) for path in inputs if isinstance(path, str | os.PathLike)} - {None}

    def check_not_input(self, output_path: Path) -> None:
        """Raise if `output_path` is one of the inputs."""
        if _get_file_id(output_path) in self._file_ids:
            raise FiguregroundError(f"{output_path} is an input, which is never overwritten: choose another output")


def check_output_file(output_path: Path, inputs: ProtectedInputs, overwrite: bool) -> None:
    """Raise if `output_path` is an input, exists without `overwrite`, or is in an unwritable directory."""
    inputs.check_not_input(output_path)
    check_replaceable(output_path, overwrite)
    check_writable_directory(output_path.parent)


def check_frame_directory(
    directory: Path, video: VideoStream, extension: str, inputs: ProtectedInputs, overwrite: bool
) -> None:
    """Apply the checks of `check_output_file` to every frame of `video` that would be written in `directory`."""
    inputs.check_not_input(directory)
    check_writable_directory(directory)
    if not directory.is_dir():
        return
    paths = [directory / f"{file.stem}.{extension}" for file in video.source.files]
    for path in paths or list_frame_files(directory, extension):
        inputs.check_not_input(path)
        check_replaceable(path, overwrite)


def list_frame_files(directory: Path, extension: str) -> list[Path]:
    """List the files in `directory` that are named like numbered frames; none if it is not a directory."""
    with wrap_read_errors(directory):
        paths = sorted(directory.iterdir()) if directory.is_dir() else []
    return [path for path in paths if re.fullmatch(rf"\d{{5,}}\.{extension}", path.name)]


def report_stale_frames(directory: Path, names: Collection[str]) -> None:
    """Warn that `directory` also has the frames `names`, if there are any, which this run did not write."""
    if names:
        message = f"{directory} also has frames that this run did not write: {format_truncated_list(sorted(names))}"
        report_warning("stale_frames", message, len(names))


def _get_file_id(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (Path would treat "" as the current directory)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
