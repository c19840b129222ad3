"""The recipe of DRLF's training task."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from figureground.structures import DepthNear
from figureground.training.recipe import Recipe


class DrlfRecipe(Recipe):
    """The settings of all three training steps. At least one of the keys `pairs` and `stills` is required."""

    preset: Literal["drlf", "drlf-paper"]
    network_overrides: dict[str, Any] = Field({}, alias="network", description="of the preset's configuration")
    initial_checkpoint: str | None = Field(
        None, alias="start", description="initializes the streams, and the fusion if its scheme is the same"
    )
    pretrained: bool = Field(True, description="without `start`, initialize a timm encoder with ImageNet weights")
    color_only: bool = Field(False, alias="colour_only", description="step 1: color replaces depth in every stream")

    output_weight: float = Field(1.0, alias="result_weight", ge=0, description="of the final output's loss")
    stream_weights: tuple[float, float, float, float] = Field((0.6, 0.7, 0.8, 0.9), description="of A_1 to A_4")
    chain_weight: float = Field(0.9, ge=0, description="of each F_k")
    loss: Literal["structure", "bce"] = Field("bce", description="of the final output")
    second_pass_fraction: float = Field(0.0, alias="second_share", ge=0, le=1, description="of each batch")

    rgbd_directory: Path | None = Field(
        None, alias="pairs", description="an RGB-D data set; stage 1 and SAM 2.1 label the images without masks"
    )
    rgbd_test_directory: Path | None = Field(
        None, alias="pairs_test", description="its file names identify the RGB-D samples to exclude"
    )
    depth_near: DepthNear = Field("auto", description="the polarity of the depth maps")
    image_directory: Path | None = Field(
        None, alias="stills", description="a data set of images with masks, for which depth is synthesized"
    )
    prior_model: str | None = Field(
        None, alias="stage_one", description="the MS-APS model that predicts priors; without one they are synthesized"
    )
    validation_image_count: int = Field(500, alias="held_out_stills", gt=0, description="as in stage 1's recipe")
    reserved_image_count: int = Field(1500, alias="reserved_stills", gt=0, description="as in stage 1's recipe")
    train_image_count: int = Field(3000, alias="other_stills", ge=0, description="from stage 1's training split")
    max_validation_samples: int = Field(150, alias="held_out", gt=0, description="per data set")
    rgbd_fraction: float = Field(0.25, alias="pair_share", ge=0, le=1, description="of each batch, with both data sets")
    camouflage_fraction: float = Field(
        0.07, alias="camouflage_share", ge=0, le=1, description="of the samples with synthesized depth"
    )
    synthesized_fraction: float = Field(
        0.0, alias="synthesized_share", ge=0, le=1, description="of the RGB-D samples, whose depth is synthesized"
    )
    unrelated_fraction: float = Field(
        0.0, alias="unrelated_share", ge=0, le=1, description="of the RGB-D samples, given another's depth or noise"
    )
    perturbation_rate: float = Field(
        0.4, alias="pair_perturbation", ge=0, le=1.5, description="scales the errors added to an RGB-D sample's prior"
    )
    augmentation: Literal["varied", "paper"] = Field("varied", description='"paper" only flips the RGB-D samples')

    def get_source_model(self) -> str | None:
        return self.initial_checkpoint or self.prior_model
