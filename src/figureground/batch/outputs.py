"""Applies the ownership rule to a batch's outputs.

A worker writes only to a staged path. The driver checks the rule again when the worker has finished, records the new
files' stamps, and then commits them, so that the record knows every file of the batch wherever a run is interrupted.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from figureground.batch.fingerprints import SourceIdentity, compute_input_hash, identify_source
from figureground.batch.items import BatchItem, BatchLayout
from figureground.batch.journal import BatchJournal, JournalEntry
from figureground.errors import FiguregroundError, format_option, format_truncated_list, wrap_write_errors
from figureground.filesystem.atomic import commit_output, keep_output_on_error
from figureground.filesystem.ownership import FileStamp, check_replaceable, matches_stamp
from figureground.media.images.writer import has_output_signature
from figureground.render.validation import ProtectedInputs, list_frame_files, report_stale_frames
from figureground.run_warnings import RunWarning, report_warning


class BatchOutputs:
    """The outputs of `items`, and their entries in `journal`."""

    def __init__(
        self, items: Sequence[BatchItem], layout: BatchLayout, journal: BatchJournal, model_fingerprint: str
    ) -> None:
        self._items, self._layout, self._journal, self._model_fingerprint = items, layout, journal, model_fingerprint
        self._started_inputs: dict[Path, tuple[str, SourceIdentity]] = {}

    def is_up_to_date(self, item: BatchItem) -> bool:
        """Return whether the output is complete, and was written from the current source, options and weights.

        If so, repeat its warnings. Without `overwrite`, an edited output is up to date, and is reported.
        """
        entry = self._get_entry(item)
        if entry.state == "started" or entry.replaced:
            return False
        if entry.inputs != compute_input_hash(item, self._model_fingerprint):
            return False
        directory, origin = _get_file_directory(item), entry.origin
        changed_names = [
            name for name, stamp in entry.files.items() if not matches_stamp(directory / name, stamp, trust_mtime=True)
        ]
        if any(item.options.overwrite or not os.path.lexists(directory / name) for name in changed_names):
            return False
        if origin is None or origin.path != str(item.source_path):
            try:
                origin = identify_source(item)
            except FiguregroundError:
                return False
            if not self._has_same_source(item, origin):
                return False
        if (current_entry := replace(entry, state="done", error=None, origin=origin)) != entry:
            self._journal.append_entry(current_entry)
        for warning in entry.warnings:
            report_warning(warning.code, warning.message, warning.count)
        _report_edited_files(directory, changed_names)
        return True

    def start_item(self, item: BatchItem) -> None:
        """Record that the item is being processed. Raise if its output is already known not to be replaceable."""
        if item.validation_error:
            raise FiguregroundError(item.validation_error)
        entry = self._get_entry(item)
        self._started_inputs[item.source_path] = (
            compute_input_hash(item, self._model_fingerprint),
            origin := identify_source(item),
        )
        if not item.writes_frames:
            names = [item.output_path.name]
        elif entry.files and self._has_same_source(item, origin):
            names = list(entry.files)
        else:
            names = [path.name for path in list_frame_files(item.output_path, item.extension)]
        self._check_targets(item, names)
        self._journal.append_entry(replace(entry, state="started", error=None))

    def commit_item(
        self, item: BatchItem, temporary_path: Path, stamps: dict[str, FileStamp], warnings: Sequence[RunWarning]
    ) -> None:
        """Move the staged output, whose files have `stamps`, to its path, and delete the owned frames that it lacks."""
        directory, (input_hash, origin) = _get_file_directory(item), self._started_inputs[item.source_path]
        owned_stamps, edited_names = self._check_targets(item, list(stamps))
        source = self._get_relative_source(item)
        entry = JournalEntry(
            self._get_key(item), source, "started", None, input_hash, origin, stamps, owned_stamps, tuple(warnings)
        )
        with keep_output_on_error(temporary_path), wrap_write_errors(item.output_path):
            self._journal.append_entry(entry, sync=True)
            for name in edited_names:
                (temporary_path / name).unlink()
            commit_output(temporary_path, item.output_path, overwrite=True)
            for name in owned_stamps.keys() - stamps.keys():
                self._inputs.check_not_input(directory / name)
                # Format 1 could count a user's frames as part of an output.
                if owned_stamps[name].digest or has_output_signature(directory / name):
                    (directory / name).unlink()
        self._journal.append_entry(replace(entry, state="done", replaced={}))
        _report_edited_files(directory, edited_names)
        frame_names = {path.name for path in list_frame_files(item.output_path, item.extension)}
        report_stale_frames(directory, frame_names - stamps.keys())

    def fail_item(self, item: BatchItem, error: str) -> None:
        """Record the item's `error`. An earlier output stays owned."""
        self._journal.append_entry(replace(self._get_entry(item), state="failed", error=error))

    def iterate_stale_outputs(self) -> Iterator[Path]:
        """Yield the recorded outputs whose source is gone, or now has another output name in the same format."""
        keys = {self._get_relative_source(item): self._get_key(item) for item in self._items}
        current_keys = set(keys.values())
        for entry in self._journal.entries.values():
            if entry.out in current_keys:
                continue
            if current_key := keys.get(entry.source):
                is_stale = not current_key.startswith("./") and Path(current_key).suffix == Path(entry.out).suffix
            else:
                source_path = entry.origin.path if entry.origin else self._layout.source_directory / entry.source
                is_stale = not os.path.lexists(source_path)
            path = self._layout.output_directory / entry.out
            if is_stale and any(os.path.lexists(path.with_name(name)) for name in entry.files):
                yield path.parent if path.stem == "*" else path

    def _check_targets(self, item: BatchItem, names: Sequence[str]) -> tuple[dict[str, FileStamp], list[str]]:
        """Raise unless each of the files `names` may be written, or is an edited frame of an unchanged output.

        Returns:
            The stamps of the output's owned files, and the names of those edited frames, which are to be kept.
        """
        entry, directory, overwrite = self._get_entry(item), _get_file_directory(item), item.options.overwrite
        input_hash, origin = self._started_inputs[item.source_path]
        has_same_source = self._has_same_source(item, origin)
        owned_stamps = {
            name: stamp
            for name, stamp in (*entry.replaced.items(), *entry.files.items())
            if has_same_source and matches_stamp(directory / name, stamp)
        }
        keeps_edits = item.writes_frames and has_same_source and entry.inputs == input_hash and not overwrite
        edited_names = []
        self._inputs.check_not_input(item.output_path)
        for name in names:
            self._inputs.check_not_input(path := directory / name)
            if name in owned_stamps or not os.path.lexists(path):
                continue
            if name in entry.files and keeps_edits:
                edited_names.append(name)
            elif name in entry.files and not (has_same_source or overwrite):
                raise FiguregroundError(
                    f"{path} was written from a different source, {entry.origin.path if entry.origin else entry.source}"
                    f": choose another output, or replace it with {format_option('overwrite', True)}"
                )
            else:
                check_replaceable(path, overwrite, entry.files.get(name))
        return owned_stamps, edited_names

    def _has_same_source(self, item: BatchItem, origin: SourceIdentity) -> bool:
        entry = self._get_entry(item)
        return entry.origin.matches_source(origin) if entry.origin else entry.source == self._get_relative_source(item)

    @cached_property
    def _inputs(self) -> ProtectedInputs:
        return ProtectedInputs(chain(self._layout.prompt_paths, *(item.list_input_paths() for item in self._items)))

    def _get_entry(self, item: BatchItem) -> JournalEntry:
        key = self._get_key(item)
        return self._journal.entries.get(key) or JournalEntry(key, self._get_relative_source(item))

    def _get_relative_source(self, item: BatchItem) -> str:
        return item.source_path.relative_to(self._layout.source_directory).as_posix()

    def _get_key(self, item: BatchItem) -> str:
        if item.validation_error:  # Its output path may collide with that of a valid item.
            return f"./{self._get_relative_source(item)}"
        name = item.output_path.relative_to(self._layout.output_directory).as_posix()
        return f"{name}/*.{item.extension}" if item.writes_frames else name


def _get_file_directory(item: BatchItem) -> Path:
    return item.output_path if item.writes_frames else item.output_path.parent


def _report_edited_files(directory: Path, names: Sequence[str]) -> None:
    if names:
        paths = format_truncated_list(directory / name for name in names)
        message = f"{paths} has changed since it was written, and is kept: delete it to regenerate it"
        report_warning("output_edited", message, len(names))
