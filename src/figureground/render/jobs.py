"""The validated work of one rendering."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from figureground.errors import FiguregroundError
from figureground.media.video.stream import VideoStream
from figureground.render.renderer import FrameRenderer
from figureground.segment.options import Options


@dataclass(frozen=True)
class ImageJob:
    """One image, with its depth map or None, to one file."""

    source: Any
    depth: Any
    output_path: Path


@dataclass(frozen=True)
class VideoJob:
    """One video to one file or, with `writes_frames`, to a directory of frames."""

    video: VideoStream
    output_path: Path
    writes_frames: bool


@dataclass
class RenderPlan:
    """Jobs that have passed validation.

    Attributes:
        extension: The format of every output.
        continue_on_error: Log a source that fails and continue with the others, instead of raising.
        shared_output_path: The one COCO or JSONL file to which several jobs are written, if any.
        validation_errors: With `continue_on_error`, the error of each source that failed validation.
    """

    options: Options
    extension: str
    renderer: FrameRenderer
    continue_on_error: bool
    shared_output_path: Path | None = None
    image_jobs: list[ImageJob] = field(default_factory=list)
    video_jobs: list[VideoJob] = field(default_factory=list)
    validation_errors: list[FiguregroundError] = field(default_factory=list)

    @property
    def expected_frame_count(self) -> float:
        """The approximate number of images and frames; infinite if a video's length is unknown."""
        return len(self.image_jobs) + sum(job.video.expected_frame_count or math.inf for job in self.video_jobs)
