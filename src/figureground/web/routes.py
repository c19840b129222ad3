"""The routes for images, jobs and downloads. Docstrings here are their OpenAPI descriptions."""

import json
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from figureground.media.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from figureground.render.visualization import get_instance_color
from figureground.structures import MAX_INSTANCE_ID
from figureground.web.dependencies import (
    MULTIPART,
    JobDependency,
    ServiceDependency,
    create_api_router,
    describe_route,
    find_job,
)
from figureground.web.downloads import Download, create_attachment_headers
from figureground.web.forms import ImageForm, JobForm
from figureground.web.jobs import Job
from figureground.web.limits import Limits
from figureground.web.previews import Preview
from figureground.web.status import JobStatus, TimelineEntry
from figureground.web.submission import Submission


class ServerInfo(BaseModel):
    """The available models, the limits and the input formats."""

    models: list[str] = Field(description="The model names, with the default first.")
    limits: Limits = Field(description="max_upload and max_storage in megabytes, max_queue, and keep in minutes.")
    image_suffixes: list[str] = Field(description="The extensions of the image formats that can be read.")
    video_suffixes: list[str] = Field(description="The extensions of the video formats that can be read.")
    instance_colors: list[str] = Field(description="The color of each instance in overlays, from id 1.")


class JobReference(BaseModel):
    """A job, at one revision if that is given."""

    id: str
    revision: int | None = None


class DownloadRequest(BaseModel):
    """The results to download."""

    jobs: list[JobReference] = Field(
        min_length=1, description="Each has an id and, optionally, the revision that the job must be at."
    )
    archive: bool = Field(default=False, description="Create a ZIP even for one job.")


class DownloadLink(BaseModel):
    """A link that needs no token."""

    url: str = Field(description="A path on this server, which is valid for ten minutes.")
    name: str = Field(description="The suggested file name.")


router = create_api_router()
link_router = APIRouter()


@router.get("/info", **describe_route("URL/api/info"))
async def get_info(service: ServiceDependency) -> ServerInfo:
    """Return the available models, the limits and the input formats."""
    return ServerInfo(
        models=list(service.loaders),
        limits=service.limits,
        image_suffixes=sorted(IMAGE_SUFFIXES),
        video_suffixes=sorted(VIDEO_SUFFIXES),
        instance_colors=[f"#{bytes(get_instance_color(index + 1)).hex()}" for index in range(MAX_INSTANCE_ID)],
    )


@router.post(
    "/image",
    response_class=Response,
    **describe_route("URL/api/image -F file=@cat.jpg -o cat.png", 413, 422, 429, returns_file=True),
)
async def render_image(form: Annotated[ImageForm, MULTIPART], service: ServiceDependency) -> Response:
    """Segment an image, and return the rendered file.

    The header Figureground-Confidence is in [0, 1], and Figureground-Warnings is a JSON list like a job's warnings.
    """
    image = await service.render_image(form)
    headers = {
        "Figureground-Confidence": f"{image.confidence:.4f}",
        "Figureground-Warnings": json.dumps([asdict(warning) for warning in image.warnings]),
    }
    return Response(image.content, headers=headers | create_attachment_headers(image.name))


@router.post(
    "/jobs", status_code=202, **describe_route("URL/api/jobs -F file=@clip.mp4 -F editable=true", 413, 422, 429, 507)
)
def create_job(form: Annotated[JobForm, MULTIPART], service: ServiceDependency, response: Response) -> JobStatus:
    """Enqueue a job for a video or an image."""
    job = service.submit_job(form)
    response.headers["Location"] = f"{router.prefix}/jobs/{job.status.id}"
    return job.get_status()


@router.get("/jobs", **describe_route("URL/api/jobs"))
def list_jobs(service: ServiceDependency) -> list[JobStatus]:
    """Return the status of every job, the oldest first."""
    return [job.get_status() for job in service.jobs.list_jobs()]


@router.get("/jobs/{id}", **describe_route("URL/api/jobs/ID", 404, 422))
def get_job_status(job: JobDependency) -> JobStatus:
    """Return a job's state, progress and warnings."""
    status = job.get_status()
    if status.state == "failed" and not status.editable:
        job.mark_delivered(job.submission)
    return status


@router.delete("/jobs/{id}", status_code=204, **describe_route("-X DELETE URL/api/jobs/ID", 404, 422))
def delete_job(job: JobDependency, service: ServiceDependency) -> None:
    """Cancel a job if it is unfinished, and delete its files."""
    service.jobs.remove_job(job.status.id)


@router.get(
    "/jobs/{id}/result",
    response_class=Response,
    **describe_route("URL/api/jobs/ID/result -o cutout.webm", 404, 409, 422, returns_file=True),
)
def get_job_result(job: JobDependency) -> Response:
    """Return a done job's output file, or a ZIP of its frames. The job's retention time then starts."""
    return Download([(job, _get_finished_submission(job))]).create_response()


@router.get("/jobs/{id}/timeline", **describe_route("URL/api/jobs/ID/timeline", 404, 422))
def get_job_timeline(job: JobDependency) -> list[TimelineEntry]:
    """Return the instances, the confidence and the selector's score of each frame processed so far."""
    return list(job.timeline)


@router.get(
    "/jobs/{id}/previews/{frame}", response_model=Preview, **describe_route("URL/api/jobs/ID/previews/0", 404, 422)
)
def get_job_preview(job: JobDependency, frame: int) -> Response:
    """Return a frame's source and rendered images and its intermediate maps, for a job with previews=true."""
    try:
        if job.previews and frame in job.status.previews:
            return Response(job.previews.get_path(frame).read_bytes(), media_type="application/json")
    except FileNotFoundError:  # The job thread evicted it after the check.
        pass
    raise HTTPException(404, f"frame {frame} has no preview")


@router.post("/downloads", **describe_route("""URL/api/downloads --json '{"jobs": [{"id": "ID"}]}'""", 404, 409, 422))
def create_download(request: DownloadRequest, service: ServiceDependency) -> DownloadLink:
    """Return a link to the result of one done job, or to one ZIP of several.

    In a ZIP, COCO results are merged into annotations.json.
    """
    revisions = {find_job(reference.id, service): reference.revision for reference in request.jobs}
    results = [(job, _get_finished_submission(job, revision)) for job, revision in revisions.items()]
    for job in revisions:
        job.postpone_expiry()
    download = Download(results, request.archive or len(results) > 1)
    return DownloadLink(url=f"/downloads/{service.download_links.add_download(download)}", name=download.name)


@link_router.get(
    "/downloads/{link}",
    response_class=Response,
    **describe_route("URL/downloads/LINK -o results.zip", 404, 409, 422, returns_file=True),
)
def get_download(link: str, service: ServiceDependency) -> Response:
    """Return the file behind a link. It needs no token, so that a browser can save it directly."""
    if not (download := service.download_links.get_download(link)):
        raise HTTPException(404, "no such download: its link has expired")
    for job, submission in download.results:
        if _get_finished_submission(find_job(job.status.id, service)) is not submission:
            raise HTTPException(409, f"the settings of {job.status.name} have changed since the link was created")
    return download.create_response()


def _get_finished_submission(job: Job, revision: int | None = None) -> Submission:
    try:
        return job.get_finished_submission(revision)
    except LookupError as error:
        raise HTTPException(409, str(error)) from None
