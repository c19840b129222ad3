"""Lets a pipe or another binary file object take the place of an output path."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.render.naming import OUTPUT_EXTENSIONS, check_output_extension, normalize_extension


def choose_stream_extension(stream: Any, requested_format: str | None) -> str:
    """Validate `stream`, and return `requested_format`, or else the extension of the stream's name, or else "png"."""
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, "write"):
        raise FiguregroundError(f"the output must be a path or a binary file object, got {type(stream).__name__}")
    if requested_format:
        check_output_extension(extension := normalize_extension(requested_format))
        return extension
    name = getattr(stream, "name", None)
    extension = normalize_extension(Path(name).suffix) if isinstance(name, str | os.PathLike) else ""
    return extension if extension in OUTPUT_EXTENSIONS else "png"


@contextmanager
def open_output(output: str | os.PathLike[str] | BinaryIO, requested_format: str | None) -> Iterator[Any]:
    """Yield `output` if it is a path. Otherwise yield a temporary file's path, and copy that file to `output`.

    Video containers need a seekable file, and a failed run writes nothing to the stream.
    """
    if isinstance(output, str | os.PathLike):
        yield output
        return
    extension = choose_stream_extension(output, requested_format)
    with wrap_write_errors(tempfile.gettempdir()):
        directory = tempfile.TemporaryDirectory(prefix="figureground-")
    with directory:
        path = Path(directory.name) / f"output.{extension}"
        try:
            yield path
        except FiguregroundError as error:
            error.args = (str(error).replace(str(path), "the output stream"),)
            raise
        with wrap_write_errors("the output stream"), path.open("rb") as file:
            shutil.copyfileobj(file, output)
            output.flush()
