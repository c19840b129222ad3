"""A request's files and settings, validated as a render plan."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path, PurePosixPath

from figureground.errors import FiguregroundError
from figureground.media.images.reader import is_image_file
from figureground.render.executor import Progress, RenderExecutor
from figureground.render.jobs import RenderPlan
from figureground.render.plan import create_render_plan
from figureground.render.prompts import parse_prompts
from figureground.render.result import Result
from figureground.run_warnings import RunWarning, WarningList, collect_warnings
from figureground.segment.options import Options
from figureground.segment.pipeline import Segmenter
from figureground.web.forms import FRAMES_SUFFIX, ImageSettings, JobSettings
from figureground.web.uploads import Upload


class Submission:
    """One way to render one source. Its errors and warnings contain the client's file names, not server paths.

    Attributes:
        output_directory: A new directory under `parent_directory`, which only `render` creates.
        output_path: The result: a file, or a directory of frames.
        download_name: The suggested file name of the result.
        image_job, video: The source, with its depth; one of them is None.
    """

    def __init__(
        self,
        settings: ImageSettings,
        source: Upload,
        depth: Upload | None,
        backdrop: Upload | None,
        parent_directory: Path,
    ) -> None:
        self.settings, self.source, self.depth, self.backdrop = settings, source, depth, backdrop
        self.is_image = not isinstance(settings, JobSettings) or is_image_file(source.path)
        self.output_directory = parent_directory / f"output-{secrets.token_hex(4)}"
        self._warnings = WarningList()

        image_format = getattr(settings, "photo_format", None) or settings.format or "png"
        output_format = (image_format if self.is_image else settings.format or self._default_video_format).lower()
        extension = output_format.removesuffix(FRAMES_SUFFIX)
        writes_frames = not self.is_image and (extension != output_format or extension == "txt")
        self.output_path = self.output_directory / ("result" if writes_frames else f"result.{extension}")
        stem = PurePosixPath(source.name).stem
        # Training code pairs a YOLO label file with its image by the stem.
        stem = stem if extension == "txt" else f"{stem}-{settings.render}"
        self.download_name = f"{stem}.{'zip' if writes_frames else extension}"
        with self.collect_messages(self._warnings):
            self.options, self.extension = self._create_options(extension if writes_frames else None), extension
            plan = self._create_plan()
        self.image_job = plan.image_jobs[0] if self.is_image else None
        self.video = None if self.is_image else plan.video_jobs[0].video
        # A plan holds its decoded background, which must not stay in memory for each job in a long list.
        self._plan = None if isinstance(settings, JobSettings) else plan

    @property
    def uploads(self) -> set[Upload]:
        """The files that `render` reads."""
        return {upload for upload in (self.source, self.depth, self.backdrop) if upload}

    def render(
        self,
        segmenter: Segmenter,
        progress: Callable[[Progress], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
    ) -> list[RunWarning]:
        """Write the result as `Model.render` does, and return the warnings."""
        try:
            with self.collect_messages(self._warnings):
                RenderExecutor(segmenter, self._plan or self._create_plan(), progress, on_result).execute_plan()
        except BaseException:
            self.delete_output()
            raise
        return self.translate_warnings(self._warnings)

    def delete_output(self) -> None:
        """Delete the result."""
        shutil.rmtree(self.output_directory, ignore_errors=True)

    @contextmanager
    def collect_messages(self, warnings: WarningList | None = None) -> Iterator[None]:
        """Add the block's warnings to `warnings`, and replace the server paths in its `FiguregroundError`."""
        try:
            with collect_warnings(warnings):
                yield
        except FiguregroundError as error:
            raise FiguregroundError(self._replace_paths(str(error))) from error

    def translate_warnings(self, warnings: Iterable[RunWarning]) -> list[RunWarning]:
        """Return `warnings` with their server paths replaced."""
        return [RunWarning(warning.code, self._replace_paths(warning.message), warning.count) for warning in warnings]

    @property
    def _default_video_format(self) -> str:
        return f"png{FRAMES_SUFFIX}" if self.settings.render == "labels" else "webm"

    def _create_plan(self) -> RenderPlan:
        return create_render_plan(
            self.source.path, self.output_path, self.options, "image" if self.is_image else "video"
        )

    def _create_options(self, directory_format: str | None) -> Options:
        settings = self.settings
        if self.depth and not self.is_image and not self.depth.path.is_dir():
            raise FiguregroundError(f"{self.source.name} is a video, which needs one depth map per frame")
        if self.backdrop and settings.background:
            raise FiguregroundError("backdrop and background are mutually exclusive")
        values = settings.model_dump(include={field.name for field in fields(Options)})
        values.update(
            format=directory_format,
            prompts=None if settings.prompts is None else parse_prompts(settings.prompts.encode()),
            depth=self.depth and self.depth.path,
            background=self.backdrop.path if self.backdrop else settings.background,
        )
        return Options(**values)

    def _replace_paths(self, message: str) -> str:
        for upload in self.uploads:
            message = message.replace(str(upload.path), upload.name)
        message = message.replace(str(self.output_path), self.download_name)
        return message.replace(f"{self.output_directory.parent}{os.sep}", "")
