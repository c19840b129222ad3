"""The rule that decides whether an existing file may be replaced or deleted.

A file is owned if a record has its stamp: this program wrote it from the same source, and it is unedited. Any other
file is never deleted, and is replaced only with `overwrite`. Only batches keep a record, so other runs own no file.
"""

import hashlib
import stat
from pathlib import Path
from typing import NamedTuple

from figureground.errors import FiguregroundError, format_option, wrap_write_errors


class FileStamp(NamedTuple):
    """Identifies a file's content. It is stored as a JSON array, in field order.

    Attributes:
        digest: A prefix of the content's SHA-256; None if the record predates digests.
    """

    size: int
    mtime_ns: int
    digest: str | None = None


def compute_stamp(path: Path) -> FileStamp:
    """Read the file at `path`, and return its stamp."""
    status = path.stat()
    with path.open("rb") as file:
        return FileStamp(status.st_size, status.st_mtime_ns, hashlib.file_digest(file, "sha256").hexdigest()[:16])


def matches_stamp(path: Path, stamp: FileStamp, trust_mtime: bool = False) -> bool:
    """Return whether `path` is a regular file with the content of `stamp`.

    With `trust_mtime`, a file with the stamp's size and modification time is not read, and a symbolic link is
    followed. Editors can preserve both values, so that is not sufficient for replacing a file.
    """
    try:
        status = path.stat(follow_symlinks=trust_mtime)
        if not stat.S_ISREG(status.st_mode) or status.st_size != stamp.size:
            return False
        if status.st_mtime_ns == stamp.mtime_ns and (trust_mtime or stamp.digest is None):
            return True
        return stamp.digest is not None and compute_stamp(path).digest == stamp.digest
    except OSError:
        return False


def check_replaceable(path: Path, overwrite: bool, stamp: FileStamp | None = None) -> None:
    """Raise if `path` exists, unless it is a regular file, and `overwrite` is set or it matches `stamp`."""
    with wrap_write_errors(path):
        if not path.exists():
            return
        if not path.is_file():
            raise FiguregroundError(f"{path} exists and is not a file: choose another output")
    if not (overwrite or (stamp and matches_stamp(path, stamp))):
        reason = "has changed since it was written" if stamp else "already exists"
        raise FiguregroundError(
            f"{path} {reason}: choose another output, or replace it with {format_option('overwrite', True)}"
        )
