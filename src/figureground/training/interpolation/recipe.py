"""The interpolation task's settings."""

from pathlib import Path
from typing import Any

from pydantic import Field

from figureground.training.recipe import Recipe


class InterpolationRecipe(Recipe):
    """The video data set, and the models whose outputs the network combines."""

    network_overrides: dict[str, Any] = Field({}, alias="network", description="changes to the configuration")
    video_directory: Path = Field(alias="clips", description="a video data set with a mask for every frame")
    validation_videos: list[str] = Field([], alias="held_out_clips", description="default: every fifth sequence")
    keyframe_model: str = Field("base", description="the MS-APS model that segments the keyframes")
    guide_model: str = Field("fast", description="the MS-APS model that segments the other frames")
    sample_count: int = Field(alias="samples", gt=0, description="cached training samples")
    validation_sample_count: int = Field(300, alias="held_out_samples", gt=0)
    tile_size: int = Field(192, gt=0, le=256, multiple_of=32)
