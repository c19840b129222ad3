"""The multipart request forms. No field accepts a server path or a URL.

A setting that has the name of an `Options` attribute is passed on as that option, except `format` and `prompts`.
"""

import json
from typing import Literal

from fastapi import UploadFile
from PIL import ImageColor
from pydantic import BaseModel, ConfigDict, Field, field_validator
from starlette import datastructures

from figureground.errors import FiguregroundError
from figureground.render.prompts import MAX_JSON_BYTES
from figureground.segment.options import Options, RenderMode
from figureground.structures import DepthNear

FRAMES_SUFFIX = "-frames"
_EXTENSION_PATTERN = r"^[A-Za-z0-9]{1,8}"


class ImageSettings(BaseModel):
    """The options for an image."""

    model_config = ConfigDict(extra="forbid", str_max_length=1024)

    model: str | None = Field(default=None, description="One of the models in /api/info; by default, the first.")
    format: str | None = Field(
        default=None,
        pattern=f"{_EXTENSION_PATTERN}({FRAMES_SUFFIX})?$",
        description="The result's extension: by default, png for an image and webm for a video. json is COCO, and txt "
        "is YOLO. For a video, png-frames, jpg-frames and so on give a ZIP with one file per frame.",
    )
    render: RenderMode = Field(default=Options.render, description="The render mode. labels is a DAVIS palette PNG.")
    background: str | None = Field(default=None, description="A background color (white, #00b140), or blur.")
    crop: bool = Field(default=Options.crop, description="Crop to the subject.")
    size: str | None = Field(default=None, description="WxH of the output. The frame or the crop is scaled to fit.")
    margin: str | None = Field(default=None, description="The empty space on each side, such as 8%.")
    shadow: bool = Field(default=Options.shadow, description="Draw a soft shadow under the cutout.")
    quality: int | None = Field(default=None, description="The quality of a lossy format, from 1 to 100.")
    threshold: float = Field(default=Options.threshold, description="The foreground probability threshold.")
    box: str | None = Field(default=None, description="A box prompt around the subject: X0,Y0,X1,Y1 in pixels.")
    prompts: str | None = Field(
        default=None,
        max_length=MAX_JSON_BYTES,
        description='A JSON list of prompts, as text or as a file: [{"instance_id": 1, "frame_index": 0, "points": '
        "[[40, 25]]}]. A prompt can also have time, box, negative_points, and a mask as COCO RLE.",
    )
    depth_near: DepthNear = Field(default=Options.depth_near, description="Which end of the depth values is near.")

    @field_validator("background")
    @classmethod
    def _validate_background(cls, background: str | None) -> str | None:
        """Accept only a color or "blur". The renderer would open any other value as a path."""
        try:
            if background is not None and background != "blur":
                ImageColor.getrgb(background)
        except ValueError:
            message = f"background must be a color or blur, got {background!r}: upload a file as backdrop"
            raise FiguregroundError(message) from None
        return background

    @field_validator("prompts", mode="before")
    @classmethod
    def _read_prompts_file(cls, prompts: object) -> object:
        if not isinstance(prompts, datastructures.UploadFile):
            return prompts
        content = prompts.file.read(MAX_JSON_BYTES + 1)
        return content.decode(json.detect_encoding(content))


class JobSettings(ImageSettings):
    """The options for a video or an image."""

    photo_format: str | None = Field(
        default=None, pattern=f"{_EXTENSION_PATTERN}$", description="Overrides format if the source is an image."
    )
    predictor: Literal["auto", "static", "motion"] = Field(
        default=Options.predictor, description="The saliency predictor; auto lets the selector choose."
    )
    start: float = Field(default=Options.start, description="The start time in the video, in seconds.")
    end: float | None = Field(default=Options.end, description="The end time in the video, in seconds.")
    fps: float = Field(default=Options.fps, description="The frame rate of a tar file of frames.")


class ImageForm(ImageSettings):
    """An image and its options."""

    file: UploadFile = Field(description="The source file.")
    depth: UploadFile | None = Field(default=None, description="The depth map of an image.")
    backdrop: UploadFile | None = Field(default=None, description="A background image or video.")


class JobUpdateForm(JobSettings):
    """The options and files that replace a job's."""

    depth: UploadFile | None = Field(
        default=None, description="The depth map of an image or, for a video, a .tar file with one per frame."
    )
    backdrop: UploadFile | None = Field(default=None, description="A background image or video.")
    backdrop_id: str | None = Field(default=None, description="The id of an editable job's backdrop, to use again.")


class JobForm(JobUpdateForm):
    """A video or an image, and its options."""

    file: UploadFile = Field(description="The source: an image, a video, or an uncompressed .tar file of frames.")
    directory: str = Field(default="", description="The result's directory inside a ZIP of several jobs.")
    editable: bool = Field(default=False, description="Keep the source and the masks, so that the job can be changed.")
    previews: bool = Field(
        default=False, description="Store downscaled previews of frames and their intermediate maps."
    )
