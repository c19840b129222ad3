"""The batch record: JSON Lines with a header, then entries. An output's last entry supersedes the others."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Literal

import filelock

from figureground.batch.fingerprints import FileFingerprint, SourceIdentity, compute_fingerprint
from figureground.errors import FiguregroundError, format_option, wrap_read_errors, wrap_write_errors
from figureground.filesystem import check_format_version, write_bytes_atomically
from figureground.filesystem.atomic import sync_file
from figureground.filesystem.ownership import FileStamp
from figureground.media.images.writer import has_output_signature
from figureground.render.naming import format_frame_name
from figureground.run_warnings import RunWarning

FORMAT_VERSION = 2
JOURNAL_FILE_NAME = ".figureground-batch.jsonl"  # Hidden sources are skipped, so no output can have this name.

_UNKNOWN_STAMP = FileStamp(-1, 0)


@dataclass(frozen=True)
class JournalEntry:
    """The last recorded state of an output. The attribute names are the stored JSON keys.

    Attributes:
        out: The path relative to the output directory. A directory of frames ends in `/*.EXT`.
        source: The source's path relative to the source directory.
        files: The stamp of each file that was last committed, by name.
        inputs, origin, warnings: The input hash, the source and the warnings of `files`. Format 1 has no `origin`.
        replaced: During a commit, the stamps of the owned files that it replaces or deletes.
    """

    out: str
    source: str
    state: Literal["started", "done", "failed"] = "started"
    error: str | None = None
    inputs: str | None = None
    origin: SourceIdentity | None = None
    files: dict[str, FileStamp] = field(default_factory=dict)
    replaced: dict[str, FileStamp] = field(default_factory=dict)
    warnings: tuple[RunWarning, ...] = ()


class BatchJournal:
    """The record of one output directory. Create it with `open_journal`.

    Attributes:
        entries: The last entry of each output, by `out`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = _read_entries(path) if path.exists() else {}
        # Rewriting the file drops superseded entries, and a truncated last line that would corrupt the next append.
        lines = [json.dumps({"format_version": FORMAT_VERSION}) + "\n", *map(_format_entry, self.entries.values())]
        write_bytes_atomically(path, "".join(lines).encode("ascii"))

    def append_entry(self, entry: JournalEntry, sync: bool = False) -> None:
        """Record `entry`. With `sync`, it is on the storage when this returns."""
        self.entries[entry.out] = entry
        with wrap_write_errors(self.path), self.path.open("a", encoding="ascii") as file:
            file.write(_format_entry(entry))
            if sync:
                file.flush()
                sync_file(file.fileno())


@contextmanager
def open_journal(output_directory: Path) -> Iterator[BatchJournal]:
    """Lock `output_directory` for the block, and yield its journal."""
    path = output_directory / JOURNAL_FILE_NAME
    with ExitStack() as stack:
        with wrap_write_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), timeout=0))
            except filelock.Timeout:
                raise FiguregroundError(f"another batch is writing in {output_directory}") from None
        yield BatchJournal(path)


def _format_entry(entry: JournalEntry) -> str:
    stamps = entry.files.values()
    written = stamps and FileFingerprint(
        len(stamps), sum(max(stamp.size, 0) for stamp in stamps), max(stamp.mtime_ns for stamp in stamps)
    )
    return json.dumps(vars(entry) | {"written": written or None, "warnings": list(map(astuple, entry.warnings))}) + "\n"


def _read_entries(path: Path) -> dict[str, JournalEntry]:
    with wrap_read_errors(path):
        lines, journal_mtime_ns = path.read_bytes().splitlines(), path.stat().st_mtime_ns
    try:
        version = int(json.loads(lines[0])["format_version"])
    except (ValueError, TypeError, LookupError):
        raise FiguregroundError(
            f"{path} is corrupt: delete it, and run again with {format_option('overwrite', True)}"
        ) from None
    check_format_version(path, version, FORMAT_VERSION)
    fields_by_output, entries = {}, []
    for line in lines[1:]:
        with suppress(ValueError, TypeError, KeyError):  # A killed run may leave a truncated line.
            fields = json.loads(line)
            fields_by_output[fields["out"]] = fields
    for fields in fields_by_output.values():
        with suppress(ValueError, TypeError, KeyError):
            entries.append(
                _migrate_entry(fields, path.parent, journal_mtime_ns) if version < 2 else _parse_entry(fields)
            )
    # Unfinished items are retried, so their entries are needed only for the stamps of an earlier output.
    return {entry.out: entry for entry in entries if entry.files}


def _parse_entry(fields: dict[str, Any]) -> JournalEntry:
    stamps = {key: {name: FileStamp(*stamp) for name, stamp in fields[key].items()} for key in ("files", "replaced")}
    return JournalEntry(
        **{key: fields[key] for key in ("out", "source", "state", "error", "inputs")},
        origin=fields["origin"] and SourceIdentity(*fields["origin"]),
        files=stamps["files"],
        replaced=stamps["replaced"],
        warnings=tuple(RunWarning(*warning) for warning in fields["warnings"]),
    )


def _migrate_entry(fields: dict[str, Any], output_directory: Path, journal_mtime_ns: int) -> JournalEntry:
    """Convert an entry of format 1, which has one fingerprint for all of an output's files."""
    path, written = output_directory / fields["out"], FileFingerprint(*fields["written"])
    if path.stem == "*":
        files = _infer_frame_stamps(path, written, journal_mtime_ns)
    else:
        files = {path.name: FileStamp(written.total_bytes, written.mtime_ns)}
    inputs = fields["inputs"] if fields["state"] == "done" else None  # Otherwise it does not describe `written`.
    return JournalEntry(fields["out"], fields["source"], fields["state"], fields["error"], inputs, files=files)


def _infer_frame_stamps(pattern: Path, written: FileFingerprint, journal_mtime_ns: int) -> dict[str, FileStamp]:
    """Stamp the frames that `written` describes. If it no longer matches, each frame must show that it is unedited."""
    is_intact = compute_fingerprint(pattern.parent, pattern.name) == written
    stamps = {}
    for index in range(written.file_count):
        path = pattern.with_name(format_frame_name(index, pattern.suffix[1:]))
        stamps[path.name] = _UNKNOWN_STAMP
        with suppress(OSError):
            status = path.stat()
            # Moving a file into the directory preserves its modification time, but not its change time.
            is_old = status.st_mtime_ns <= written.mtime_ns and status.st_ctime_ns <= journal_mtime_ns
            if is_intact or (is_old and has_output_signature(path)):
                stamps[path.name] = FileStamp(status.st_size, status.st_mtime_ns)
    return stamps
