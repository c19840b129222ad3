"""Executes a plan, overlapping reading, segmentation and writing."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from figureground.concurrency import BoundedExecutor, map_ordered, open_thread_pool
from figureground.errors import FiguregroundError, format_error
from figureground.media.video.sequences import Camera
from figureground.media.video.stream import VideoStream
from figureground.render.annotation_writer import AnnotationWriter, open_annotation_writer
from figureground.render.inputs import create_inference_settings, load_image_input, read_video_frames
from figureground.render.jobs import ImageJob, RenderPlan, VideoJob
from figureground.render.naming import get_frame_file_name
from figureground.render.result import Result
from figureground.render.validation import list_frame_files, report_stale_frames
from figureground.render.writers import write_image, write_video
from figureground.run_warnings import WarningList, collect_warnings, report_warning
from figureground.segment.options import Options
from figureground.segment.pipeline import Segmenter
from figureground.segment.scheduling import get_cpu_call_count
from figureground.structures import Frame, InferenceSettings, Prediction

log = logging.getLogger(__name__)

MAX_CONCURRENT_IMAGES = 4
"""Bounds the memory that a directory of large images takes on many cores."""


@dataclass(frozen=True)
class Progress:
    """The argument of the `progress` callback.

    Attributes:
        out: The output that is being written.
        done: The number of segmented frames of this video, or of segmented images.
        total: The expected number, if known. A file's declared frame count can be wrong, but this is at least `done`.
    """

    out: Path
    done: int
    total: int | None


def generate_image_result(
    segmenter: Segmenter,
    load_frame: Callable[[], Frame],
    settings: InferenceSettings,
    warnings: WarningList | None = None,
) -> Result:
    """Segment the image that `load_frame` returns. The result has `warnings`, and those of loading and segmenting."""
    with collect_warnings(warnings) as warnings:
        frame = load_frame()
        result = Result(segmenter.segment_image(frame, settings), segmenter.image_ops, warnings)
        if not _has_subject(result):
            _report_no_subject(frame.path or "the image")
    return result


def generate_video_results(
    segmenter: Segmenter, video: VideoStream, options: Options, warnings: WarningList | None = None
) -> Generator[Result, None, None]:
    """Yield each frame's result. Closing the generator stops the segmenter and closes the source.

    The results share one list of warnings, which is complete when the generator is exhausted.
    """
    settings = create_inference_settings(options, live=options.live or isinstance(video.source, Camera))
    warnings, has_subject = WarningList() if warnings is None else warnings, False
    with (
        closing(read_video_frames(video, settings)) as frames,
        closing(segmenter.segment_video(frames, settings, video)) as predictions,
    ):
        while True:
            with collect_warnings(warnings):
                if (prediction := next(predictions, None)) is None:
                    if not has_subject:
                        _report_no_subject(video.source.name)
                    return
            result = Result(prediction, segmenter.image_ops, warnings)
            has_subject = has_subject or _has_subject(result)
            yield result


def _has_subject(result: Result) -> bool:
    return bool(result.soft.max() >= 128)


def _report_no_subject(source_name: object) -> None:
    report_warning("no_subject", f"no subject was found in {source_name}, so its mask is empty")


@dataclass
class RenderExecutor:
    """One execution of a plan. `Model.render` describes the callbacks."""

    segmenter: Segmenter
    plan: RenderPlan
    progress: Callable[[Progress], object] | None = None
    on_result: Callable[[Result], object] | None = None

    def __post_init__(self) -> None:
        self._written_paths: list[Path] = []
        self._annotation_writer: AnnotationWriter | None = None
        self._callback_error: Exception | None = None

    def execute_plan(self) -> list[Path]:
        """Write every output and return their paths. With `continue_on_error`, failures raise only at the end."""
        plan = self.plan
        for error in plan.validation_errors:
            log.error("%s", error)
        with open_annotation_writer(plan) as self._annotation_writer:
            with closing(plan.renderer):
                self._render_images()
            for job in plan.video_jobs:
                with closing(plan.renderer), self._log_and_continue():
                    self._render_video(job)
        source_count = len(plan.validation_errors) + len(plan.image_jobs) + len(plan.video_jobs)
        written_count = len(self._written_paths)
        if failed_count := source_count - written_count:
            raise FiguregroundError(
                f"{failed_count} of {source_count} sources failed, and {written_count} were written"
            )
        return list(dict.fromkeys(self._written_paths))

    def _render_images(self) -> None:
        jobs, thread_count = self.plan.image_jobs, min(get_cpu_call_count(), MAX_CONCURRENT_IMAGES)
        segment_image = partial(self._segment_image, create_inference_settings(self.plan.options))
        with open_thread_pool(thread_count, thread_count) as pool, BoundedExecutor(queue_size=0) as write_pool:
            results = map_ordered(pool, segment_image, jobs, thread_count if len(jobs) > 1 else 0)
            for index, (job, result) in enumerate(zip(jobs, results, strict=True)):
                with self._log_and_continue():
                    if isinstance(result, FiguregroundError):
                        raise result
                    self._run_callbacks(result, Progress(job.output_path, index + 1, len(jobs)))
                    write_pool.submit(self._write_image, result.prediction, job.output_path)

    def _segment_image(self, settings: InferenceSettings, job: ImageJob) -> Result | FiguregroundError:
        """Return the result, or the error, so that failures are reported in the order of the jobs."""
        try:
            load_frame = partial(load_image_input, job.source, self.plan.options, job.depth)
            return generate_image_result(self.segmenter, load_frame, settings)
        except FiguregroundError as error:
            return error

    def _write_image(self, prediction: Prediction, output_path: Path) -> None:
        with self._log_and_continue():
            if self._annotation_writer:
                self._annotation_writer.write_image(prediction, output_path)
            else:
                write_image(prediction, output_path, self.plan.renderer, self.segmenter.image_ops)
            self._written_paths.append(output_path)

    def _render_video(self, job: VideoJob) -> None:
        extension = self.plan.extension
        stale_names = {path.name for path in list_frame_files(job.output_path, extension)}
        recording_errors: list[Exception] = []

        def iterate_predictions(results: Iterator[Result]) -> Iterator[Prediction]:
            expected_count = job.video.expected_frame_count
            is_recording = False
            try:
                for done_count, result in enumerate(results, 1):
                    total_count = max(expected_count, done_count) if expected_count else None
                    self._run_callbacks(result, Progress(job.output_path, done_count, total_count))
                    stale_names.discard(get_frame_file_name(result.frame, job.video, extension))
                    yield result.prediction
                    is_recording = isinstance(job.video.source, Camera)
            except Exception as error:
                if not is_recording:
                    raise
                recording_errors.append(error)  # A recording cannot be repeated, so its output is finished first.

        with closing(generate_video_results(self.segmenter, job.video, self.plan.options)) as results:
            if self._annotation_writer:
                self._annotation_writer.write_video(iterate_predictions(results), job)
            else:
                write_video(iterate_predictions(results), job, self.plan.renderer, self.segmenter.image_ops)
        self._written_paths.append(job.output_path)
        report_stale_frames(job.output_path, stale_names)
        for error in recording_errors:
            note = f"the recording so far is kept at {job.output_path}"
            if error is not self._callback_error:
                raise FiguregroundError(f"{format_error(error)}; {note}") from error
            report_warning("recording_stopped", note)
            raise error

    def _run_callbacks(self, result: Result, progress: Progress) -> None:
        try:
            if self.on_result:
                self.on_result(result)
            if self.progress:
                self.progress(progress)
        except Exception as error:
            self._callback_error = error  # A callback's exception cancels the run, and is not one source's failure.
            raise

    @contextmanager
    def _log_and_continue(self) -> Iterator[None]:
        try:
            yield
        except FiguregroundError as error:
            if not self.plan.continue_on_error or error is self._callback_error:
                raise
            log.error("%s", error)
