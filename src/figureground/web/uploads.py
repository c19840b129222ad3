"""Stores uploaded files."""

import hashlib
import shutil
import tarfile
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

from fastapi import UploadFile

from figureground.errors import FiguregroundError, wrap_read_errors, wrap_write_errors
from figureground.media.images.reader import open_image
from figureground.media.listing import DEPTH_SUFFIXES, VIDEO_SUFFIXES
from figureground.web.file_names import sanitize_file_name

MAX_TAR_MEMBERS = 100_000


@dataclass(frozen=True)
class Upload:
    """A client's file, or the frames from its tar file, alone in a directory.

    Attributes:
        path: Has the client's name where that is safe, because data set outputs contain it.
        name: The client's file name.
    """

    path: Path
    name: str

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the names and the content, in hexadecimal."""
        digest = hashlib.sha256()
        for path in sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]:
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def copy_to(self, parent_directory: Path) -> "Upload":
        """Return a copy in a new directory under `parent_directory`."""
        with wrap_write_errors(self.name):
            return replace(self, path=Path(shutil.copy(self.path, tempfile.mkdtemp(dir=parent_directory))))

    def delete_file(self) -> None:
        """Delete the file and its directory."""
        shutil.rmtree(self.path.parent, ignore_errors=True)


def store_upload(upload: UploadFile, parent_directory: Path, accept_tar: bool = False) -> Upload:
    """Write `upload` to a new directory under `parent_directory`. With `accept_tar`, a .tar file is extracted."""
    raw_name = _get_base_name(upload.filename or "") or "file"
    name = "".join(character if character.isprintable() else "_" for character in raw_name[-200:])
    safe_name = Path(sanitize_file_name(name))
    has_known_suffix = safe_name.suffix.lower() in DEPTH_SUFFIXES | VIDEO_SUFFIXES
    with wrap_write_errors(name):
        directory = Path(tempfile.mkdtemp(dir=parent_directory))
        path = directory / (safe_name if has_known_suffix else safe_name.stem.replace(".", "_"))
        if accept_tar and safe_name.suffix.lower() == ".tar":
            return _extract_frames(upload, Upload(path, name))
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    if not has_known_suffix:
        # Images are distinguished from videos by extension, which a browser's blob lacks. Any image suffix works.
        with suppress(FiguregroundError):
            with open_image(path):
                pass
            path = path.rename(path.with_suffix(".png"))
    return Upload(path, name)


def _get_base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _extract_frames(upload: UploadFile, target: Upload) -> Upload:
    """Write the images and depth maps of a tar file to the directory `target.path`, by their base names.

    The file must be uncompressed, so that the upload limit bounds its content. Links are not extracted.
    """
    target.path.mkdir()
    try:
        with wrap_read_errors(target.name), tarfile.open(fileobj=upload.file, mode="r:") as archive:
            for member_count, member in enumerate(archive, 1):
                if member_count > MAX_TAR_MEMBERS:
                    raise FiguregroundError(f"{target.name} is above the limit of {MAX_TAR_MEMBERS} files")
                name = _get_base_name(member.name)
                if not member.isfile() or name.startswith(".") or Path(name).suffix.lower() not in DEPTH_SUFFIXES:
                    continue
                if member.issparse() or (path := target.path / sanitize_file_name(name)).exists():
                    raise FiguregroundError(f"{name!r} in {target.name} is a sparse file, or a repeated name")
                with wrap_write_errors(name), path.open("xb") as file:
                    shutil.copyfileobj(cast(BinaryIO, archive.extractfile(member)), file)
    except BaseException:
        target.delete_file()
        raise
    return target
