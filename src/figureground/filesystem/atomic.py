"""Atomic writes: an output is staged in a hidden directory beside its target, and then committed by renaming it.

That directory's name derives from the target's, so a second run finds it: locked while the first is running, or stale
if the first was killed.
"""

import errno
import os
import secrets
import shutil
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import filelock

from figureground.errors import FiguregroundError, format_error, wrap_write_errors
from figureground.filesystem.ownership import check_replaceable

_KEEP_SUFFIX = ".keep"

_kept_directories: set[Path] = set()
"""The work directories that hold a kept output. Their marker files tell later runs, but a full disk may refuse one."""


class KeptOutputError(FiguregroundError):
    """An output could not be completed at its path, and is kept at the one that the message names."""


def check_writable_directory(directory: Path) -> None:
    """Raise if `directory` is not writable and cannot be created."""
    with wrap_write_errors(directory):
        ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        if not ancestor.is_dir():
            raise FiguregroundError(f"cannot write in {directory}: {ancestor} is not a directory")
        if not os.access(ancestor, os.W_OK | os.X_OK):
            raise FiguregroundError(f"cannot write in {directory}: permission denied")


@contextmanager
def atomic_write(path: Path, overwrite: bool, exclusive: bool = True, keep_on_error: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to `path` if the block exits without an exception.

    Args:
        path: The target. Missing parent directories are created, and symbolic links are followed.
        overwrite: Replace an existing file.
        exclusive: Raise if another writer holds `path`, and keep the finished file if it cannot be renamed. False is
            for caches: concurrent writers succeed and the last one wins.
        keep_on_error: Keep the file even if the block raises an `Exception`, because its source cannot be read again.
    """
    with stage_output(path, exclusive) as temporary_path:
        with keep_output_on_error(temporary_path) if keep_on_error else nullcontext():
            yield temporary_path
        with wrap_write_errors(path), temporary_path.open("r+b") as file:
            sync_file(file.fileno())
        with keep_output_on_error(temporary_path) if exclusive else nullcontext():
            commit_output(temporary_path, path, overwrite)


def write_bytes_atomically(path: Path, content: bytes, overwrite: bool = True, exclusive: bool = True) -> None:
    """Write `content` to `path` through `atomic_write`."""
    with atomic_write(path, overwrite, exclusive) as temporary_path, wrap_write_errors(path):
        temporary_path.write_bytes(content)


@contextmanager
def atomic_write_directory(directory: Path, overwrite: bool, keep_on_error: bool = False) -> Iterator[Path]:
    """Yield a temporary directory, whose files move into `directory` if the block exits without an exception.

    The other files in `directory` stay. `atomic_write` describes the arguments.
    """
    with stage_output(directory) as temporary_directory:
        with wrap_write_errors(directory):
            temporary_directory.mkdir()
        with keep_output_on_error(temporary_directory) if keep_on_error else nullcontext():
            yield temporary_directory
        with keep_output_on_error(temporary_directory):
            commit_output(temporary_directory, directory, overwrite)


@contextmanager
def stage_output(target: Path, exclusive: bool = True) -> Iterator[Path]:
    """Lock `target`, and yield an unused path with its name on its file system. On exit, that path is deleted."""
    with wrap_write_errors(target):
        real_path = Path(os.path.realpath(target))
        lock_key = real_path.name if exclusive else f"{real_path.name}.{os.getpid()}.{threading.get_ident()}"
        parent = real_path if real_path.is_dir() else real_path.parent
        hidden_directory = parent / f".figureground-{zlib.crc32(os.fsencode(lock_key)):08x}.partial"
        hidden_directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(hidden_directory / "lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FiguregroundError(f"another run is writing {target}: choose another output") from None
    try:
        with wrap_write_errors(target):
            _remove_work_directories(hidden_directory)
            (work_directory := hidden_directory / secrets.token_hex(4)).mkdir()
        yield work_directory / Path(os.path.abspath(target)).name  # noqa: PTH100 (symbolic links keep their name)
    finally:
        _remove_work_directories(hidden_directory)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            hidden_directory.rmdir()


def commit_output(temporary_path: Path, target: Path, overwrite: bool) -> None:
    """Rename a staged file or directory to `target` or, if that is an existing directory, move the files into it."""
    with wrap_write_errors(target):
        real_path = Path(os.path.realpath(target))
        if temporary_path.is_dir() and real_path.is_dir():
            names = sorted(path.name for path in temporary_path.iterdir())
            for name in names:
                check_replaceable(target / name, overwrite)
            for name in names:
                _replace_file(temporary_path / name, real_path / name)
            _sync_directory(real_path)
        else:
            check_replaceable(target, overwrite)
            _replace_file(temporary_path, real_path)
            _sync_directory(real_path.parent)


@contextmanager
def keep_output_on_error(temporary_path: Path) -> Iterator[None]:
    """If the block raises an `Exception`, keep what is staged at `temporary_path`, and raise `KeptOutputError`."""
    try:
        yield
    except Exception as error:
        if not _has_content(temporary_path):
            raise
        work_directory = temporary_path.parent
        kept_name = f"{temporary_path.stem}.recovered-{work_directory.name}{temporary_path.suffix}"
        try:
            kept_path = temporary_path.rename(work_directory.parents[1] / kept_name)
        except OSError:
            kept_path = temporary_path
            keep_work_directory(temporary_path)
        raise KeptOutputError(f"{format_error(error)}; the output is kept at {kept_path}") from error


def keep_work_directory(temporary_path: Path) -> None:
    """Exempt the directory of a path that `stage_output` yielded from deletion, by this run and by later ones."""
    _kept_directories.add(temporary_path.parent)
    with suppress(OSError):
        temporary_path.parent.with_suffix(_KEEP_SUFFIX).touch()


def sync_file(descriptor: int) -> None:
    """Flush an open file to its storage, unless the file system does not support that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def _remove_work_directories(hidden_directory: Path) -> None:
    with suppress(OSError):
        for path in list(hidden_directory.iterdir()):
            if path.is_dir() and path not in _kept_directories and not path.with_suffix(_KEEP_SUFFIX).exists():
                shutil.rmtree(path, ignore_errors=True)


def _has_content(path: Path) -> bool:
    try:
        return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    except OSError:
        return False


def _replace_file(temporary_path: Path, target: Path) -> None:
    with suppress(OSError):  # The target may not exist, and SMB and FAT have no permission bits.
        shutil.copymode(target, temporary_path)
    temporary_path.replace(target)


def _sync_directory(directory: Path) -> None:
    """Make a rename in `directory` survive a power failure. Windows cannot open a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
