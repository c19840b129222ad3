"""The matting task's settings."""

from pathlib import Path
from typing import Any

from pydantic import Field

from figureground.training.recipe import Recipe


class MattingRecipe(Recipe):
    """The data sets, and the scenes that are made from them."""

    initial_checkpoint: Path | None = Field(None, alias="start", description="a matting checkpoint to continue from")
    network_overrides: dict[str, Any] = Field({}, alias="network", description="changes to the configuration")
    image_directory: Path = Field(alias="stills", description="an image data set with masks")
    portrait_directory: Path = Field(alias="portraits", description="portraits in image/ and matte/")
    portrait_test_directory: Path | None = Field(None, alias="portraits_test", description="names to exclude")
    pet_directory: Path = Field(alias="pets", description="Oxford-IIIT Pet, in image/ and trimap/")
    matte_directory: Path = Field(alias="mattes", description="images with exact alpha, in image/ and matte/")
    background_directory: Path = Field(alias="backgrounds", description="images without a subject")
    coarse_models: list[str] = Field(["base", "fast", "fast"], min_length=1, description="predict the priors in turn")
    scene_count: int = Field(alias="scenes", gt=0, description="cached scenes, each with one model's prior")
    validation_scene_count: int = Field(60, alias="held_out_scenes", gt=0)
    tile_size: int = Field(96, gt=0, multiple_of=16)
