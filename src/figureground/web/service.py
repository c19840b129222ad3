"""The state of a running server: its models, its jobs and their files."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from figureground.api import Model
from figureground.errors import FiguregroundError, wrap_write_errors
from figureground.run_warnings import RunWarning
from figureground.web.downloads import DownloadLinks
from figureground.web.editable_jobs import EditableJob, JobServices
from figureground.web.file_names import sanitize_directory
from figureground.web.forms import ImageForm, ImageSettings, JobForm, JobSettings, JobUpdateForm
from figureground.web.frames import FrameViewer
from figureground.web.jobs import Job, SinglePassJob
from figureground.web.limits import Limits
from figureground.web.registry import JobRegistry
from figureground.web.submission import Submission
from figureground.web.uploads import Upload, store_upload

SettingsT = TypeVar("SettingsT", bound=ImageSettings)


@dataclass(frozen=True)
class RenderedImage:
    """The answer to an image request."""

    name: str
    content: bytes
    confidence: float
    warnings: list[RunWarning]


class Service:
    """Executes the requests of the routes.

    Attributes:
        loaders: Each available model's loader, the default first. Each is called once, at its first use.
    """

    def __init__(self, loaders: Mapping[str, Callable[[], Model]], limits: Limits) -> None:
        self.loaders, self.limits, self.jobs = loaders, limits, JobRegistry(limits)
        self.download_links, self.viewer = DownloadLinks(), FrameViewer()
        self._models: dict[str, Model] = {}
        self._load_locks = {name: threading.Lock() for name in loaders}
        self._update_lock = threading.Lock()
        # Image requests bypass the job queue. With two threads, decoding and encoding overlap with inference.
        self._request_executor = ThreadPoolExecutor(2, "figureground-image")
        # One video saturates the CPU, so jobs run one at a time. An edit does not wait for a video's networks.
        self._job_executor, self._render_executor, self._image_job_executor = (
            ThreadPoolExecutor(1, f"figureground-{name}") for name in ("job", "render", "image-job")
        )

    @asynccontextmanager
    async def run_lifespan(self) -> AsyncIterator[None]:
        """Remove expired jobs during the block. On exit, delete all files except results that were not downloaded."""
        with (
            tempfile.TemporaryDirectory(prefix="figureground-") as directory,
            self._job_executor,
            self._render_executor,
            self._image_job_executor,
            self._request_executor,
            closing(self.viewer),
            closing(self.jobs),
        ):
            self._storage_directory = Path(directory)
            expiry_task = asyncio.create_task(self._expire_periodically())
            try:
                yield
            finally:
                expiry_task.cancel()

    async def render_image(self, form: ImageForm) -> RenderedImage:
        """Render an image on the thread pool."""
        return await asyncio.wrap_future(self._request_executor.submit(self._render_image_blocking, form))

    def submit_job(self, form: JobForm) -> Job:
        """Validate a job and enqueue it."""
        if form.editable and form.previews:
            raise FiguregroundError("previews and editable are mutually exclusive: an editable job has /frames")
        settings = self._extract_settings(form, JobSettings)
        with self._create_directory() as directory:
            source, depth = store_upload(form.file, directory, accept_tar=True), self._store_depth(form, directory)
            submission = Submission(settings, source, depth, self._store_backdrop(form, directory), directory)
            job: Job
            if form.editable:
                job = self._start_editable_job(submission, directory)
            else:
                job = single_pass_job = SinglePassJob(submission, directory)
                single_pass_job.start(self._job_executor, partial(self.load_model, settings.model), form.previews)
        job.status.directory = sanitize_directory(form.directory)
        self.jobs.add_job(job)
        return job

    def update_job(self, job: EditableJob, form: JobUpdateForm, field_names: Collection[str]) -> None:
        """Replace the job's settings and files that `field_names` lists with those of `form`, and restart it."""
        self.jobs.check_storage(None if form.depth or form.backdrop or form.backdrop_id else job)
        with self._update_lock, ExitStack() as cleanup:
            current = job.submission
            changes = form.model_dump(include=set(field_names) & set(JobSettings.model_fields))
            settings = self._extract_settings(current.settings.model_copy(update=changes), JobSettings)
            depth, backdrop = current.depth, current.backdrop
            if "depth" in field_names and (depth := self._store_depth(form, job.directory)):
                cleanup.callback(depth.delete_file)
            if {"backdrop", "backdrop_id"} & set(field_names) and (
                backdrop := self._store_backdrop(form, job.directory)
            ):
                cleanup.callback(backdrop.delete_file)
            job.apply_submission(Submission(settings, current.source, depth, backdrop, job.directory))
            cleanup.pop_all()

    def load_model(self, name: str | None) -> Model:
        """Return the model `name`, or the default one. The first call for a name loads it."""
        name = self._resolve_model_name(name)
        with self._load_locks[name]:
            if name not in self._models:
                self._models[name] = self.loaders[name]()
            return self._models[name]

    def _render_image_blocking(self, form: ImageForm) -> RenderedImage:
        settings, confidences = self._extract_settings(form, ImageSettings), list[float]()
        with self._create_directory() as directory:
            depth, backdrop = (
                store_upload(upload, directory) if upload else None for upload in (form.depth, form.backdrop)
            )
            submission = Submission(settings, store_upload(form.file, directory), depth, backdrop, directory)
            warnings = submission.render(
                self.load_model(settings.model).segmenter,
                on_result=lambda result: confidences.append(result.prediction.confidence),
            )
            content = submission.output_path.read_bytes()
        shutil.rmtree(directory, ignore_errors=True)
        return RenderedImage(submission.download_name, content, confidences[0], warnings)

    def _start_editable_job(self, submission: Submission, directory: Path) -> EditableJob:
        executors = self._job_executor, self._render_executor
        if submission.is_image:
            executors = self._image_job_executor, self._image_job_executor
        job = EditableJob(submission, directory, JobServices(*executors, self.load_model, self.jobs.check_storage))
        job.apply_submission(submission)
        return job

    def _extract_settings(self, form: ImageSettings, settings_type: type[SettingsT]) -> SettingsT:
        values = {name: getattr(form, name) for name in settings_type.model_fields}
        return settings_type.model_validate(values | {"model": self._resolve_model_name(form.model)})

    def _resolve_model_name(self, name: str | None) -> str:
        name = name or next(iter(self.loaders))
        if name not in self.loaders:
            raise FiguregroundError(f"model must be one of {', '.join(self.loaders)}, got {name!r}")
        return name

    def _store_depth(self, form: JobUpdateForm, directory: Path) -> Upload | None:
        return store_upload(form.depth, directory, accept_tar=True) if form.depth else None

    def _store_backdrop(self, form: JobUpdateForm, directory: Path) -> Upload | None:
        if form.backdrop or not form.backdrop_id:
            return store_upload(form.backdrop, directory) if form.backdrop else None
        for job in self.jobs.list_jobs():
            if job.status.editable and (backdrop := job.submission.backdrop) and backdrop.digest == form.backdrop_id:
                return backdrop.copy_to(directory)
        raise FiguregroundError(f"no job has a backdrop with the id {form.backdrop_id!r}: upload it again")

    @contextmanager
    def _create_directory(self) -> Iterator[Path]:
        """Yield a new directory, which is deleted if the block raises."""
        with wrap_write_errors("the upload"):
            directory = Path(tempfile.mkdtemp(dir=self._storage_directory))
        try:
            yield directory
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise

    async def _expire_periodically(self) -> None:
        while True:
            await asyncio.sleep(min(60 * self.limits.keep, 10))
            self.download_links.remove_expired()
            await asyncio.to_thread(self.jobs.remove_expired)
            await asyncio.to_thread(self.viewer.release_removed, self.jobs.list_jobs())
