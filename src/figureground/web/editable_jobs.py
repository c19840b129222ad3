"""A job that keeps its source and its masks, so that its settings can change."""

from collections.abc import Callable, Generator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, cast

from figureground.api import Model
from figureground.render.executor import Progress, generate_image_result, generate_video_results
from figureground.render.inputs import create_inference_settings, load_image_input
from figureground.render.result import Result
from figureground.segment.pipeline import Segmenter
from figureground.web.forms import JobSettings
from figureground.web.jobs import Job, Task
from figureground.web.mask_store import MaskStore
from figureground.web.status import StoredFile
from figureground.web.submission import Submission


@dataclass(frozen=True)
class JobServices:
    """What an editable job needs from the server.

    Attributes:
        segment_executor, render_executor: Run the two stages.
        load_model: Takes the `model` setting.
        check_storage: Raises if the other jobs' files have reached the quota.
    """

    segment_executor: Executor
    render_executor: Executor
    load_model: Callable[[str | None], Model]
    check_storage: Callable[[Job], None]


class EditableJob(Job):
    """Segments into a `MaskStore`, and then renders from it. A change repeats only the stages that it affects.

    The previous result and masks stay on disk until their replacements are complete.
    """

    def __init__(self, submission: Submission, directory: Path, services: JobServices) -> None:
        super().__init__(submission, directory)
        self.status.editable, self.status.revision = True, 0
        self._services, self._is_source_scanned = services, False
        self._masks: MaskStore | None = None  # Complete.
        self._pending_masks: MaskStore | None = None  # Incomplete, and being written unless the job is stopped.
        self._earlier_submissions: list[Submission] = []

    @property
    def mask_stores(self) -> list[MaskStore]:
        """The stores that have masks, the most recent first."""
        return [store for store in (self._pending_masks, self._masks) if store]

    def apply_submission(self, submission: Submission) -> None:
        """Make `submission` current, and enqueue the work that it needs."""
        depth, backdrop = (
            StoredFile(id=upload.digest, name=upload.name) if upload else None
            for upload in (submission.depth, submission.backdrop)
        )
        with self._lock:
            if submission is not self.submission:
                self._earlier_submissions.append(self.submission)
            self.submission, status = submission, self.status
            status.revision, status.download = status.revision + 1, submission.download_name
            status.settings, status.depth, status.backdrop = cast(JobSettings, submission.settings), depth, backdrop
            if (video := submission.video) and not self._is_source_scanned:
                status.frame_rate = float(video.source.frame_rate)
                status.frame_count = round((video.source.duration or 0) * video.source.frame_rate)
            if self._pending_masks and self.is_unfinished and self._pending_masks.covers(submission):
                return  # The render stage that follows reads `self.submission`.
            self.cancel_task()
            if self._pending_masks:
                self._pending_masks.delete_file()
            if self._masks and self._masks.covers(submission):
                self._pending_masks = None
                self._start_rendering(self._masks)
            else:
                self._pending_masks = MaskStore(submission, self.directory)
                self._set_stage(self._pending_masks, "segmenting")
                work = partial(self._segment, submission, self._pending_masks)
                self._submit_task(self._services.segment_executor, work)

    def stop(self) -> None:
        """Cancel the unfinished work, and keep the files."""
        with self._lock:
            if self.is_unfinished:
                self.cancel_task()
                self.status.state = "stopped"

    def _set_stage(self, masks: MaskStore, stage: Literal["segmenting", "rendering"]) -> None:
        self.timeline, self.status.stage = masks.timeline, stage
        self._update_frame_range()

    def _update_frame_range(self) -> None:
        status, timeline = self.status, self.timeline
        status.first_frame, status.latest_frame = (timeline[0].index, timeline[-1].index) if timeline else (None, None)
        status.frame_count = max(status.frame_count or 1, (status.latest_frame or 0) + 1)

    def _scan_source(self) -> None:
        """Replace the declared frame count and rate, which are wrong for a variable frame rate, with measured ones."""
        if not self._is_source_scanned and (video := self.submission.video) and not video.source.files:
            times = video.source.read_frame_times()
            last_index, self._is_source_scanned = max(times, default=0), True
            self.status.frame_count = last_index + 1
            if last_index and times[last_index]:
                self.status.frame_rate = float(last_index / times[last_index])

    def _segment(self, submission: Submission, masks: MaskStore, task: Task) -> None:
        self._services.check_storage(self)
        segmenter = self._services.load_model(submission.settings.model).segmenter
        masks.image_ops = segmenter.image_ops
        total = submission.video.expected_frame_count if submission.video else 1
        with submission.collect_messages():
            self._scan_source()
        with submission.collect_messages(masks.warnings), closing(_generate_results(segmenter, submission)) as results:
            for done, result in enumerate(results, 1):
                with self._lock_if_current(task):
                    masks.add_result(result)
                    self._update_frame_range()
                    self._update_progress(task, Progress(submission.output_path, done, total and max(total, done)))
        with self._lock_if_current(task):
            if self._masks:
                self._masks.delete_file()
            self._masks, self._pending_masks = masks, None
            self._start_rendering(masks)

    def _start_rendering(self, masks: MaskStore) -> None:
        self._set_stage(masks, "rendering")
        self._submit_task(self._services.render_executor, partial(self._render, self.submission, masks))

    def _render(self, submission: Submission, masks: MaskStore, task: Task) -> None:
        self._services.check_storage(self)
        warnings = submission.render(cast(Segmenter, masks), partial(self._update_progress, task))
        # Rendering reads the source again, so it repeats the warnings that count frames, for the current trim.
        codes = {warning.code for warning in warnings}
        warnings += submission.translate_warnings(
            warning for warning in masks.warnings if warning.code not in codes and warning.count is None
        )
        with self._lock:
            if task.is_set():
                return submission.delete_output()
            for earlier in self._earlier_submissions:
                earlier.delete_output()
                for upload in earlier.uploads - submission.uploads:
                    upload.delete_file()
            self._earlier_submissions.clear()
            return self._finish(warnings)


def _generate_results(segmenter: Segmenter, submission: Submission) -> Generator[Result, None, None]:
    options = submission.options
    if job := submission.image_job:
        load_frame = partial(load_image_input, job.source, options, job.depth)
        yield generate_image_result(segmenter, load_frame, create_inference_settings(options))
    if submission.video:
        yield from generate_video_results(segmenter, submission.video, options)
