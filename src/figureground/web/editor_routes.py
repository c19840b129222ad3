"""The routes for editable jobs. Docstrings here are their OpenAPI descriptions."""

import json
from typing import Annotated, Any

from fastapi import Path, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from figureground.render.prompts import parse_prompts
from figureground.segment.options import Options
from figureground.web.dependencies import (
    MULTIPART,
    EditableJobDependency,
    ServiceDependency,
    create_api_router,
    describe_route,
)
from figureground.web.forms import JobUpdateForm
from figureground.web.frames import FrameView, FrameViewName, InstanceMask
from figureground.web.status import JobStatus

FrameIndex = Annotated[int, Path(ge=0, lt=2**31, description="The frame's index in the source; 0 for an image.")]


class MaskRequest(BaseModel):
    """The prompts to preview on one frame."""

    model_config = ConfigDict(extra="forbid")

    prompts: list[Any] = Field(description="As in a job's prompts; their frame_index and time are ignored.")
    model: str | None = Field(default=None, description="By default, the job's.")
    threshold: float = Field(default=Options.threshold, gt=0, lt=1, description="The foreground probability threshold.")


router = create_api_router()


@router.patch("/jobs/{id}", **describe_route("-X PATCH URL/api/jobs/ID -F background=white", 404, 409, 413, 422, 507))
async def update_job(
    job: EditableJobDependency, form: Annotated[JobUpdateForm, MULTIPART], service: ServiceDependency, request: Request
) -> JobStatus:
    """Change an editable job, and run it again. An omitted field keeps its value, and an empty one is reset.

    The networks run only if model, threshold, predictor, box, prompts or the depth map change, or the trim widens.
    """
    await run_in_threadpool(service.update_job, job, form, (await request.form()).keys())
    return job.get_status()


@router.post("/jobs/{id}/stop", **describe_route("-X POST URL/api/jobs/ID/stop", 404, 409, 422))
def stop_job(job: EditableJobDependency) -> JobStatus:
    """Cancel an editable job's unfinished work, and keep its files. A PATCH starts it again."""
    job.stop()
    return job.get_status()


@router.get("/jobs/{id}/frames/{frame}", **describe_route("'URL/api/jobs/ID/frames/0?view=masks'", 404, 409, 422))
def get_job_frame(
    job: EditableJobDependency,
    frame: FrameIndex,
    service: ServiceDependency,
    view: FrameViewName = "result",
    maps: bool = False,
) -> FrameView:
    """Return any frame of an editable job: with its output for view=result, or its stored masks for view=masks."""
    return service.viewer.create_view(job, frame, view, maps)


@router.post(
    "/jobs/{id}/frames/{frame}/masks",
    **describe_route(
        """URL/api/jobs/ID/frames/0/masks --json '{"prompts": [{"points": [[40, 25]]}]}'""", 404, 409, 422
    ),
)
def preview_masks(
    job: EditableJobDependency, frame: FrameIndex, request: MaskRequest, service: ServiceDependency
) -> list[InstanceMask]:
    """Return the draft masks that prompts give on one frame of an editable job, which does not change.

    The first request for a frame encodes it, even with no prompts. Later ones only decode.
    """
    prompts = parse_prompts(json.dumps(request.prompts)) if request.prompts else ()
    model = service.load_model(request.model or job.submission.settings.model)
    return service.viewer.preview_prompts(job, frame, model, prompts, request.threshold)
