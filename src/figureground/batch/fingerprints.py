"""Identifies a batch item's inputs: whether they have changed, and whether its source is still the same recording."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from figureground.batch.items import BatchItem
from figureground.errors import FiguregroundError, wrap_read_errors
from figureground.media.images.reader import open_image
from figureground.media.pipes import open_byte_source
from figureground.media.validation import check_input_file
from figureground.media.video.container import open_container
from figureground.segment.options import Options
from figureground.structures import Prompt

_SAMPLE_COUNT, _SAMPLE_BYTES = 16, 1 << 16


class FileFingerprint(NamedTuple):
    """Detects a change in a set of files without reading them. It is stored as a JSON array, in field order."""

    file_count: int
    total_bytes: int
    mtime_ns: int


class SourceIdentity(NamedTuple):
    """Tells an edited or moved source from another file of the same name. It is stored as a JSON array.

    Attributes:
        path: The absolute path.
        digest: A hash of the size and of up to 1 MiB of evenly spaced content.
        capture_time: The time that the camera recorded, if the file has one.
    """

    path: str
    digest: str
    capture_time: str | None

    def matches_source(self, other: "SourceIdentity") -> bool:
        """Return whether `other` has the same content, or is an edit of this file."""
        # Memory cards are mounted at the same path, and repeat each other's file names.
        capture_times = {self.capture_time, other.capture_time} - {None}
        return self.digest == other.digest or (self.path == other.path and len(capture_times) < 2)


def identify_source(item: BatchItem) -> SourceIdentity:
    """Read the identity of the item's source."""
    check_input_file(path := item.source_path)
    with wrap_read_errors(path), path.open("rb") as file:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        for offset in range(0, size, max(-(-size // _SAMPLE_COUNT), _SAMPLE_BYTES)):
            file.seek(offset)
            digest.update(file.read(_SAMPLE_BYTES))
    return SourceIdentity(str(path), digest.hexdigest()[:16], _read_capture_time(item))


def _read_capture_time(item: BatchItem) -> str | None:
    with suppress(FiguregroundError):  # The worker reports an unreadable source.
        if not item.is_image:
            with open_container(open_byte_source(item.source_path)) as container:
                return container.metadata.get("creation_time")
        with open_image(item.source_path) as image:
            if "exif" in image.info or image.format == "TIFF":  # Otherwise Pillow decodes a PNG to look for EXIF.
                exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
                return str(exif.get(ExifTags.Base.DateTimeOriginal, "")) or None
    return None


def compute_input_hash(item: BatchItem, model_fingerprint: str) -> str:
    """Hash the source's name, size and modification time, the options and the weights."""
    # Default values are omitted, so that adding an option does not invalidate existing records.
    options = {
        name: value
        for name, value in vars(item.options).items()
        if name != "overwrite"
        and value is not None
        and (getattr(Options, name) is None or value != getattr(Options, name))
    }
    inputs = [item.source_path.name, compute_fingerprint(item.source_path), options, model_fingerprint]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_encode_option).encode()).hexdigest()[:32]


def _encode_option(value: object) -> object:
    """Return a JSON-serializable value that changes whenever an option's `value` does."""
    if isinstance(value, Path):
        return compute_fingerprint(value)
    if isinstance(value, Prompt):
        return vars(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes | np.ndarray | Image.Image):
        array = np.asarray(value.convert("RGBA") if isinstance(value, Image.Image) else value)
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    raise FiguregroundError(f"a batch cannot take a {type(value).__name__} as an option: give a path")


def compute_fingerprint(path: Path, pattern: str = "*") -> FileFingerprint | None:
    """Fingerprint a file, or a directory's non-hidden files that match `pattern`. Return None if there are none."""
    try:
        stats = [file.stat() for file in (path.glob(f"[!.]{pattern}") if path.is_dir() else [path])]
    except OSError:
        return None
    if not stats:
        return None
    return FileFingerprint(len(stats), sum(stat.st_size for stat in stats), max(stat.st_mtime_ns for stat in stats))
