"""Writes the annotation outputs of a plan: a file per frame, a document per source, or one document for all."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.filesystem import atomic_write, atomic_write_directory, write_bytes_atomically
from figureground.render.annotations import Document, create_document, encode_annotation, is_annotation_output
from figureground.render.jobs import RenderPlan, VideoJob
from figureground.render.naming import choose_output_name, count_stems, get_frame_file_name
from figureground.render.sources import is_path
from figureground.render.writers import consume_predictions, is_recording
from figureground.structures import Frame, Prediction


class AnnotationWriter:
    """Writes the jobs of `plan`, one at a time: all to `shared_document`, or each to its own output if that is None."""

    def __init__(self, plan: RenderPlan, shared_document: Document | None) -> None:
        self.written_count = 0
        self._options, self._extension, self._shared_document = plan.options, plan.extension, shared_document
        image_paths = [_make_absolute(job.source) for job in plan.image_jobs if is_path(job.source)]
        self._video_directories = _name_video_directories(plan.video_jobs)
        directories = [path.parent for path in image_paths] + list(self._video_directories.values())
        self._root_directory = Path(os.path.commonpath(directories)) if shared_document and directories else None

    def write_image(self, prediction: Prediction, output_path: Path) -> None:
        """Write the prediction of one image."""
        if self._shared_document is None:
            content = encode_annotation(prediction, self._extension)
            write_bytes_atomically(output_path, content, self._options.overwrite)
        else:
            file_name = self._get_file_name(_make_absolute(path)) if (path := prediction.frame.path) else None
            with wrap_write_errors(output_path), self._shared_document.roll_back_on_error():
                self._shared_document.add_prediction(prediction, file_name)
        self.written_count += 1

    def write_video(self, predictions: Iterator[Prediction], job: VideoJob) -> None:
        """Write a video's predictions as they arrive."""

        def write_prediction(prediction: Prediction) -> None:
            with wrap_write_errors(job.output_path):
                sink(prediction)

        with self._open_sink(job, keep_on_error=is_recording(job)) as sink:
            consume_predictions(predictions, job, write_prediction)
        self.written_count += 1

    @contextmanager
    def _open_sink(self, job: VideoJob, keep_on_error: bool) -> Iterator[Callable[[Prediction], None]]:
        extension, overwrite = self._extension, self._options.overwrite

        def write_frame_file(prediction: Prediction) -> None:
            # Exclusive, in case the file system folds two names into one.
            with (directory / get_frame_file_name(prediction.frame, job.video, extension)).open("xb") as file:
                file.write(encode_annotation(prediction, extension))

        def add_to_document(prediction: Prediction) -> None:
            document.add_prediction(prediction, self._get_frame_file_name(prediction.frame, job))

        if job.writes_frames:
            with atomic_write_directory(job.output_path, overwrite, keep_on_error=keep_on_error) as directory:
                yield write_frame_file
        elif self._shared_document is None:
            with _open_document(job.output_path, extension, overwrite, keep_on_error) as document:
                yield add_to_document
        else:
            with (document := self._shared_document).roll_back_on_error():
                yield add_to_document

    def _get_frame_file_name(self, frame: Frame, job: VideoJob) -> str:
        name = (
            frame.path.name if job.video.source.files and frame.path else get_frame_file_name(frame, job.video, "png")
        )
        return self._get_file_name(self._video_directories[job.video.source.name] / name)

    def _get_file_name(self, path: Path) -> str:
        """Return COCO's `file_name`: the absolute `path`, relative to the directory that contains all sources."""
        return path.relative_to(self._root_directory or path.parent).as_posix()


@contextmanager
def open_annotation_writer(plan: RenderPlan) -> Iterator[AnnotationWriter | None]:
    """Yield the writer of `plan`, or None if its outputs are rendered. The block completes a shared document."""
    if not is_annotation_output(plan.options, plan.extension):
        yield None
    elif plan.shared_output_path is None:
        yield AnnotationWriter(plan, None)
    else:
        with _open_document(plan.shared_output_path, plan.extension, plan.options.overwrite) as document:
            yield (writer := AnnotationWriter(plan, document))
            if not writer.written_count:
                raise FiguregroundError(f"every source failed, so {plan.shared_output_path} was not written")


@contextmanager
def _open_document(path: Path, extension: str, overwrite: bool, keep_on_error: bool = False) -> Iterator[Document]:
    with atomic_write(path, overwrite, keep_on_error=keep_on_error) as temporary_path, ExitStack() as stack:
        with wrap_write_errors(path):
            document = create_document(file := stack.enter_context(temporary_path.open("wb")), extension)
        try:
            yield document
        finally:  # A recording that is kept after an error must be valid too.
            with wrap_write_errors(path), file:
                document.finalize()


def _name_video_directories(jobs: list[VideoJob]) -> dict[str, Path]:
    """Map each source's name to the directory of its frames. A video file's is named as in a rendered output."""
    paths = {job.video.source.name: _make_absolute(job.video.source.name) for job in jobs}
    stem_counts = count_stems(path.stem for path in paths.values())
    return {
        name: path if path.is_dir() else path.parent / choose_output_name(path, stem_counts, None)
        for name, path in paths.items()
    }


def _make_absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow links)
