"""An asynchronous render job: its execution, cancellation, expiry and files."""

import logging
import math
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from figureground.api import Model
from figureground.errors import FiguregroundError
from figureground.render.executor import Progress
from figureground.render.result import Result
from figureground.run_warnings import RunWarning
from figureground.web.previews import PreviewStore
from figureground.web.status import JobStatus, TimelineEntry
from figureground.web.submission import Submission

INTERNAL_ERROR_MESSAGE = "internal server error: see the server log"

log = logging.getLogger(__name__)

Task = threading.Event
"""Identifies one run of a job's work on an executor. It is set when that run is cancelled."""


class Job:
    """The state that all jobs have. At most one task is current, and only that task updates the status.

    Attributes:
        directory: Holds all of the job's files.
        submission: The current files and settings.
        unsaved_submission: The last one that was rendered, until its result is downloaded.
        timeline: One entry per processed frame.
        previews: The stored previews, if they were requested.
    """

    def __init__(self, submission: Submission, directory: Path) -> None:
        self.directory, self.submission = directory, submission
        self.unsaved_submission: Submission | None = None
        self.timeline: list[TimelineEntry] = []
        self.previews: PreviewStore | None = None
        self.status = JobStatus(
            id=secrets.token_hex(16),
            name=submission.source.name,
            download=submission.download_name,
            kind="image" if submission.is_image else "video",
        )
        self._lock = threading.RLock()
        self._task, self._futures = Task(), set[Future[None]]()
        self._expiry_start = math.inf  # From `time.monotonic`; infinite while the job does not expire.
        self._byte_count: int | None = None
        self._is_deleted = False

    @property
    def is_unfinished(self) -> bool:
        return self.status.state in ("queued", "running")

    def get_status(self) -> JobStatus:
        """Return a consistent copy of the status."""
        with self._lock:
            return self.status.model_copy()

    def get_finished_submission(self, revision: int | None = None) -> Submission:
        """Return the submission whose result exists. Raise `LookupError` unless `revision`, if given, is done."""
        with self._lock:
            status = self.status
            if revision not in (None, status.revision):
                raise LookupError(f"the settings of {status.name} have changed: its revision is {status.revision}")
            if status.state != "done":
                raise LookupError(status.error or f"the job is {'still ' * self.is_unfinished}{status.state}")
            return self.submission

    def mark_delivered(self, submission: Submission) -> None:
        """Start the retention time, because the client has received the result or the error of `submission`."""
        with self._lock:
            if submission is self.unsaved_submission:
                self.unsaved_submission = None
            if submission is self.submission:
                self.status.downloaded, self._expiry_start = self.status.state == "done", time.monotonic()

    def postpone_expiry(self) -> None:
        """Restart the retention time, if it has started."""
        with self._lock:
            self._expiry_start = max(self._expiry_start, time.monotonic())

    def has_expired(self, retention_seconds: float) -> bool:
        """Return whether the retention time started more than `retention_seconds` ago."""
        return time.monotonic() - self._expiry_start > retention_seconds

    def measure_storage(self) -> int:
        """Return the size of the job's files, in bytes."""
        if (byte_count := self._byte_count) is None or self.status.state == "running":
            byte_count = 0
            for parent, _, names in os.walk(self.directory):
                for name in names:
                    with suppress(FileNotFoundError):
                        byte_count += Path(parent, name).stat().st_size
            self._byte_count = None if self.status.state == "running" else byte_count
        return byte_count

    def cancel_task(self) -> None:
        """Cancel the current task. If it is running, it stops at its next frame."""
        with self._lock:
            self._task.set()
            for future in list(self._futures):
                future.cancel()

    def delete_files(self) -> None:
        """Cancel the job, and delete its files as soon as no task uses them."""
        with self._lock:
            self._is_deleted = True
            self.cancel_task()
            self._release_future(None)

    def _submit_task(self, executor: Executor, work: Callable[[Task], None]) -> None:
        """Replace the current task with one that calls `work`, which ends with `_finish` or submits another task."""
        with self._lock:
            self.cancel_task()
            if self._is_deleted:
                return
            self._task, self._expiry_start, status = Task(), math.inf, self.status
            status.state, status.done, status.error, status.downloaded = "queued", 0, None, False
            status.warnings, status.confidence, self._byte_count = [], None, None
            future = executor.submit(self._execute_task, self._task, work)
            self._futures.add(future)
            future.add_done_callback(self._release_future)

    def _execute_task(self, task: Task, work: Callable[[Task], None]) -> None:
        try:
            with self._lock_if_current(task):
                self.status.state = "running"
            work(task)
            return
        except FiguregroundError as error:
            message = str(error)
        except Exception as error:
            message = INTERNAL_ERROR_MESSAGE
            if not task.is_set():
                log.exception("%s failed with %r", self.status.name, error)
        with suppress(CancelledError), self._lock_if_current(task):
            self.status.error, self.status.state = message, "failed"

    def _release_future(self, future: Future[None] | None) -> None:
        with self._lock:
            self._futures -= {future}
            self._byte_count = None
            if self._is_deleted and not self._futures:
                shutil.rmtree(self.directory, ignore_errors=True)

    @contextmanager
    def _lock_if_current(self, task: Task) -> Iterator[None]:
        """Hold the lock during the block, or raise `CancelledError` if `task` is cancelled."""
        with self._lock:
            if task.is_set():
                raise CancelledError
            yield

    def _update_progress(self, task: Task, progress: Progress) -> None:
        with self._lock_if_current(task):
            self.status.done, self.status.total = progress.done, progress.total

    def _finish(self, warnings: list[RunWarning]) -> None:
        self.status.confidence = min((entry.confidence for entry in self.timeline if entry.confidence), default=0)
        self.status.warnings, self.status.state, self.unsaved_submission = warnings, "done", self.submission


class SinglePassJob(Job):
    """Segments and renders in one pass, and then deletes its uploads."""

    def start(self, executor: Executor, load_model: Callable[[], Model], store_previews: bool) -> None:
        """Enqueue the job, which calls `load_model` when it starts."""
        if store_previews:
            self.previews = PreviewStore(self.directory, self.submission)
        self._submit_task(executor, partial(self._render, load_model))

    def _render(self, load_model: Callable[[], Model], task: Task) -> None:
        try:
            segmenter = load_model().segmenter
            warnings = self.submission.render(segmenter, partial(self._update_progress, task), self._record_result)
        finally:
            if self.previews:
                self.previews.close()
            for upload in self.submission.uploads:
                upload.delete_file()
        with self._lock_if_current(task):
            self._finish(warnings)

    def _record_result(self, result: Result) -> None:
        self.timeline.append(TimelineEntry.from_result(result))
        if self.previews:
            self.previews.add_result(result)
            self.status.previews = list(self.previews.frame_indices)
