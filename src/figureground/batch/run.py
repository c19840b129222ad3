"""The entry point of batch processing."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import figureground
from figureground.batch.items import BatchItem, BatchLayout
from figureground.batch.journal import open_journal
from figureground.batch.outputs import BatchOutputs
from figureground.errors import FiguregroundError, format_truncated_list
from figureground.filesystem.atomic import keep_work_directory, stage_output
from figureground.models.specs import MODEL_SPECS, resolve_model_spec
from figureground.run_warnings import RunWarning, collect_warnings, report_warning
from figureground.runtime.device import check_gpu_extra, has_gpu_extra, select_device
from figureground.segment.options import Options

if TYPE_CHECKING:
    from figureground.batch.watchdog import Watchdog
    from figureground.batch.worker import WorkerResult

log = logging.getLogger(__name__)


@dataclass
class BatchSummary:
    """The result of `run_batch`.

    Attributes:
        skipped: The number of outputs that were up to date.
        written: The number of outputs that were written.
        failed: The error message of each source that failed.
        seconds: The time from connecting to Ray until the last output, including worker startup and model loading.
        warnings: The warnings of each source that has any, including the up-to-date ones.
        unsupported: The files in the source directory that are neither videos nor images.
        stale: The outputs of earlier runs whose source was deleted or renamed. They are kept.
    """

    skipped: int = 0
    written: int = 0
    failed: dict[Path, str] = field(default_factory=dict)
    seconds: float = 0.0
    warnings: dict[Path, list[RunWarning]] = field(default_factory=dict)
    unsupported: list[Path] = field(default_factory=list)
    stale: list[Path] = field(default_factory=list)


def run_batch(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    options: Options | None = None,
    *,
    model: str | os.PathLike[str] = "base",
    device: str = "auto",
    workers: int | None = None,
    address: str | None = None,
) -> BatchSummary:
    """Run the `batch` command, which describes the arguments. A failed source is logged and does not stop the run."""
    if workers is not None and workers < 1:
        raise FiguregroundError(f"workers must be at least 1, got {workers}")
    options = options or Options()
    layout = BatchLayout(source, out, options)
    model_fingerprint = resolve_model_spec(model).compute_fingerprint(with_depth=options.depth is not None)
    if not (items := list(layout.iterate_items())):
        other_files = f", only {format_truncated_list(layout.unsupported_paths)}" if layout.unsupported_paths else ""
        raise FiguregroundError(f"{source} contains no videos or images{other_files}")
    check_gpu_extra(device)

    with open_journal(layout.output_directory) as journal:
        outputs = BatchOutputs(items, layout, journal, model_fingerprint)
        summary = BatchSummary(unsupported=layout.unsupported_paths, stale=list(outputs.iterate_stale_outputs()))
        _report_ignored_files(summary)
        pending_items = []
        for item in items:
            with _collect_item_warnings(item, summary):
                if outputs.is_up_to_date(item):
                    summary.skipped += 1
                else:
                    pending_items.append(item)
        if not pending_items:
            return summary

        # Importing Ray takes a second, so it is deferred until there is work.
        import ray

        from figureground.batch.cluster import connect_to_cluster
        from figureground.batch.pool import plan_worker_pool, run_pool
        from figureground.batch.watchdog import Watchdog

        if device == "auto" and address is None and not has_gpu_extra():
            device = select_device(device)  # Otherwise there would be one worker per GPU, each running on the CPU.
        load_model = partial(figureground.load, model if model in MODEL_SPECS else Path(model).resolve(), device)
        with (
            closing(Watchdog()) as watchdog,
            closing(_PendingItems(pending_items, layout, outputs, summary, watchdog)) as pending,
            connect_to_cluster(address, watchdog.environment),
        ):
            start_time = time.perf_counter()
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            config = plan_worker_pool(nodes, device, len(pending_items), workers)
            log.info("%d pending, %d up to date; workers: %d", len(pending_items), summary.skipped, config.worker_count)
            for item, result in run_pool(pending.start_items(), config, load_model, journal.path):
                pending.finish_item(item, result)
            summary.seconds = time.perf_counter() - start_time
    return summary


@dataclass
class _PendingItems:
    """Stages each item's output for a worker, and commits it afterwards."""

    items: list[BatchItem]
    layout: BatchLayout
    outputs: BatchOutputs
    summary: BatchSummary
    watchdog: "Watchdog"
    staged_outputs: dict[Path, tuple[Path, ExitStack]] = field(default_factory=dict)

    def start_items(self) -> Iterator[BatchItem]:
        """Yield each item that may be written, with its temporary path."""
        for item in self.items:
            try:
                self.outputs.start_item(item)
                self.watchdog.set_staged_outputs([*self.staged_outputs, item.output_path])
                stack = ExitStack()
                temporary_path = stack.enter_context(stage_output(item.output_path))
                self.staged_outputs[item.output_path] = temporary_path, stack
            except FiguregroundError as error:
                self._fail_item(item, str(error))
            else:
                yield replace(item, temporary_path=temporary_path)

    def finish_item(self, item: BatchItem, result: "WorkerResult") -> None:
        """Commit the item's output, or record its error."""
        temporary_path, stack = self.staged_outputs.pop(item.output_path)
        with stack, _collect_item_warnings(item, self.summary):
            if result.has_kept_output:
                keep_work_directory(temporary_path)
            if result.error is not None:
                self._fail_item(item, result.error)
                return
            for warning in result.warnings:
                report_warning(warning.code, warning.message, warning.count)
            try:
                self.outputs.commit_item(item, temporary_path, result.stamps, result.warnings)
            except FiguregroundError as error:
                self._fail_item(item, str(error))
                return
        self.summary.written += 1
        relative_path = item.output_path.relative_to(self.layout.output_directory)
        log.info("%d/%d %s", self.summary.written + len(self.summary.failed), len(self.items), relative_path)

    def close(self) -> None:
        """Delete the outputs that are still staged."""
        for _, stack in self.staged_outputs.values():
            stack.close()
        self.watchdog.set_staged_outputs([])

    def _fail_item(self, item: BatchItem, error: str) -> None:
        self.summary.failed[item.source_path] = error
        log.error("%s", error)
        self.outputs.fail_item(item, error)


@contextmanager
def _collect_item_warnings(item: BatchItem, summary: BatchSummary) -> Iterator[None]:
    with collect_warnings() as warnings:
        yield
    if warnings:
        summary.warnings[item.source_path] = list(warnings)


def _report_ignored_files(summary: BatchSummary) -> None:
    paths_by_suffix = defaultdict(list)
    for path in summary.unsupported:
        paths_by_suffix[path.suffix.lower()].append(path)
    for paths in paths_by_suffix.values():
        report_warning("files_skipped", f"skipping unsupported files: {format_truncated_list(paths)}", len(paths))
    for path in summary.stale:
        report_warning("stale_output", f"{path} is stale, and is kept: its source was deleted, or its name has changed")
