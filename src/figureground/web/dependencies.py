"""What the route modules share: their dependencies, and the OpenAPI descriptions of errors and examples."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from figureground.web.editable_jobs import EditableJob
from figureground.web.jobs import Job
from figureground.web.service import Service

MULTIPART = Form(media_type="multipart/form-data")

_ERROR_DESCRIPTIONS = {
    404: "Not found: it was deleted, or has expired.",
    409: "The job is not in the state that this request needs.",
    413: "The upload exceeds the size limit.",
    422: "A file, a field or the path is invalid.",
    429: "The queue is full; Retry-After gives the delay in seconds.",
    507: "The storage quota is reached. Delete a job to make room.",
}


class ErrorResponse(BaseModel):
    """A one-line error message."""

    detail: str


def create_api_router() -> APIRouter:
    """Return a router for paths under /api."""
    # `AdmissionMiddleware` checks the token before reading the body. This dependency only documents it in OpenAPI.
    return APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])


def describe_route(example: str, *error_codes: int, returns_file: bool = False) -> dict[str, Any]:
    """Return a route decorator's keywords. `example` is a curl command that /docs shows, with URL as the base URL."""
    responses: dict[int, dict[str, Any]] = {}
    if returns_file:
        responses[200] = {"description": "The result.", "content": {"*/*": {}}}
    responses |= {code: {"model": ErrorResponse, "description": _ERROR_DESCRIPTIONS[code]} for code in error_codes}
    return {"responses": responses, "openapi_extra": {"x-example": f"curl -f {example}"}}


async def _get_service(request: Request) -> Service:
    return request.app.state.service


ServiceDependency = Annotated[Service, Depends(_get_service)]


def find_job(id: str, service: ServiceDependency) -> Job:
    """Return the job with this `id`, or raise a 404."""
    if job := service.jobs.get_job(id):
        return job
    raise HTTPException(404, f"no such job: one is kept for {service.limits.keep:g} minutes after its download")


JobDependency = Annotated[Job, Depends(find_job)]


def _find_editable_job(job: JobDependency) -> EditableJob:
    if not isinstance(job, EditableJob):
        raise HTTPException(409, "the job was submitted without editable=true, so its source is not kept")
    job.postpone_expiry()
    return job


EditableJobDependency = Annotated[EditableJob, Depends(_find_editable_job)]
