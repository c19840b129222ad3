"""The jobs of a running server: their lookup, quota and expiry, and their files when it stops."""

import logging
import shutil
import tempfile
from pathlib import Path

from figureground.web.downloads import get_result_path
from figureground.web.file_names import make_paths_unique
from figureground.web.jobs import Job
from figureground.web.limits import Limits, StorageFullError

_MIN_FREE_BYTES = 100_000_000

log = logging.getLogger(__name__)


class JobRegistry:
    """Holds jobs in submission order. A job is removed only on request, or after its outcome was delivered."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._jobs: dict[str, Job] = {}

    def add_job(self, job: Job) -> None:
        """Register `job`."""
        self._jobs[job.status.id] = job

    def get_job(self, job_id: str) -> Job | None:
        """Return the job, or None if `job_id` is unknown."""
        return self._jobs.get(job_id)

    def list_jobs(self) -> list[Job]:
        """Return all jobs, the oldest first."""
        return list(self._jobs.values())

    def count_queued(self) -> int:
        """Return the number of unfinished jobs that count towards `max_queue`. The quota limits editable jobs."""
        return sum(job.is_unfinished and not job.status.editable for job in self.list_jobs())

    def check_storage(self, excluded_job: Job | None = None, upload_bytes: int = 0) -> None:
        """Raise `StorageFullError` if there is no room for `upload_bytes` beside all jobs but `excluded_job`."""
        used_bytes = sum(job.measure_storage() for job in self.list_jobs() if job is not excluded_job)
        remedy = "download and remove some jobs, then try again"
        if used_bytes + upload_bytes >= self._limits.max_storage * 1e6:
            raise StorageFullError(
                f"the server's storage quota of {self._limits.max_storage:g} MB is reached: {remedy}"
            )
        # An upload is on disk twice while it is stored.
        if shutil.disk_usage(tempfile.gettempdir()).free < 2 * upload_bytes + _MIN_FREE_BYTES:
            raise StorageFullError(f"the server's disk is full: {remedy}")

    def remove_job(self, job_id: str) -> None:
        """Unregister a job immediately. A running job stops at its next frame, and then its files are deleted."""
        if job := self._jobs.pop(job_id, None):
            job.delete_files()

    def remove_expired(self) -> None:
        """Remove the jobs whose retention time has passed."""
        for job in self.list_jobs():
            if job.has_expired(60 * self._limits.keep):
                self.remove_job(job.status.id)

    def close(self) -> None:
        """Remove every job. Results that were not downloaded move to a new private directory, which is logged."""
        jobs = self.list_jobs()
        for job in reversed(jobs):
            job.cancel_task()
        unsaved = [(job, submission) for job in jobs if (submission := job.unsaved_submission)]
        if unsaved:
            directory = Path(tempfile.mkdtemp(prefix="figureground-results-"))
            names = make_paths_unique(get_result_path(*result) for result in unsaved)
            for name, (_, submission) in zip(names, unsaved, strict=True):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                submission.output_path.rename(directory / name)
            log.warning("the results that were not downloaded (%d) are in %s", len(unsaved), directory)
        for job in jobs:
            self.remove_job(job.status.id)
