"""Checks that an input must pass before it is decoded."""

import stat
from pathlib import Path

from figureground.errors import FiguregroundError, wrap_read_errors

MAX_FRAME_PIXELS = 40_000_000
MAX_IMAGE_PIXELS = 250_000_000


def check_pixel_count(name: object, size: tuple[int, int], limit: int) -> None:
    """Raise if `size`, (width, height), has no pixels or more than `limit`."""
    width, height = size
    if width * height > limit:
        raise FiguregroundError(
            f"{name} is {width}x{height}, above the limit of {limit // 10**6} megapixels: resize it"
        )
    if width * height == 0:
        raise FiguregroundError(f"{name} is {width}x{height}: it has no pixels")


def check_input_file(path: Path) -> None:
    """Raise unless `path` is a non-empty regular file. Reading a pipe or a device could block indefinitely."""
    with wrap_read_errors(path):
        file_stat = path.stat()
    if not stat.S_ISREG(file_stat.st_mode):
        raise FiguregroundError(f"{path} is {'a directory' if path.is_dir() else 'a pipe or a device'}, not a file")
    if file_stat.st_size == 0:
        raise FiguregroundError(f"{path} is empty")
