"""The JSON descriptions of a job and of its frames."""

from typing import Literal

from pydantic import BaseModel, Field

from figureground.render.result import Result
from figureground.run_warnings import RunWarning
from figureground.structures import Box
from figureground.web.forms import JobSettings


class StoredFile(BaseModel):
    """An uploaded file that an editable job holds."""

    id: str
    name: str


class JobStatus(BaseModel):
    """The state and progress of a job."""

    id: str
    name: str = Field(description="The source's file name.")
    directory: str = Field(default="", description="The result's directory inside a ZIP of several jobs.")
    download: str = Field(description="The suggested file name of the result.")
    kind: Literal["image", "video"]
    state: Literal["queued", "running", "done", "failed", "stopped"] = Field(
        default="queued", description="Only an editable job can be stopped."
    )
    stage: Literal["segmenting", "rendering"] = Field(
        default="segmenting", description="An editable job stores its masks, and then renders from them."
    )
    done: int = Field(default=0, description="The number of frames that this stage has processed.")
    total: int | None = Field(default=None, description="The expected number of frames, if known.")
    previews: list[int] = Field(default=[], description="The indices of the frames that have a preview.")
    error: str | None = Field(default=None, description="The error message of a failed job.")
    warnings: list[RunWarning] = Field(default=[], description="Each has a stable code, a message and any count.")
    confidence: float | None = Field(
        default=None, description="Of a done job, in [0, 1]: the lowest among the frames that have a subject."
    )
    downloaded: bool = Field(default=False, description="The result was sent completely, so the job will expire.")
    editable: bool = False
    revision: int = Field(default=1, description="Increases with each change of an editable job.")
    settings: JobSettings | None = Field(default=None, description="An editable job's form fields.")
    depth: StoredFile | None = Field(default=None, description="An editable job's depth map.")
    backdrop: StoredFile | None = Field(default=None, description="An editable job's background file.")
    frame_count: int | None = Field(default=None, description="Of an editable job's whole source; it may be revised.")
    frame_rate: float | None = Field(default=None, description="Of an editable job's video, in frames per second.")
    first_frame: int | None = Field(default=None, description="The index of the first frame that has a stored mask.")
    latest_frame: int | None = Field(default=None, description="The index of the last frame that has a stored mask.")


class InstanceSummary(BaseModel):
    """One subject in one frame."""

    instance_id: int
    box: tuple[int, int, int, int] | None = Field(description="X0, Y0, X1, Y1 in pixels; null if it is absent.")
    confidence: float


class TimelineEntry(BaseModel):
    """The summary of one frame."""

    index: int = Field(description="The frame's index in the source.")
    time: float | None = Field(description="The timestamp in the source, in seconds.")
    score: float = Field(description="In [0, 1]. A score of 0.5 or more favors the motion predictor.")
    predictor: Literal["static", "motion"]
    confidence: float = Field(description="In [0, 1]: the lowest among the instances that are present, or 0.")
    instances: list[InstanceSummary] = Field(description="Each subject's instance_id, box and confidence.")

    @classmethod
    def from_result(cls, result: Result) -> "TimelineEntry":
        """Summarize `result`."""
        prediction = result.prediction
        instances = [
            InstanceSummary(
                instance_id=instance.instance_id,
                box=Box.from_mask(alpha >= 128),
                confidence=round(instance.confidence, 4),
            )
            for instance, alpha in zip(prediction.instances, prediction.alphas, strict=True)
        ]
        return cls(
            index=result.index,
            time=result.time,
            score=round(result.score, 4),
            predictor=result.predictor,
            confidence=round(prediction.confidence, 4),
            instances=instances,
        )
