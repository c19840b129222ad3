"""The recipe classes that several MS-APS tasks share."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from figureground.media.listing import list_files
from figureground.structures import DepthNear
from figureground.training.recipe import Recipe
from figureground.training.splits import ImageSplit, split_images
from figureground.training.synthesis.scenes import SceneSources


class MsapsRecipe(Recipe):
    """The settings common to all stages."""

    preset: Literal["base", "fast", "msaps-paper"] | None = Field(None, description="configuration of a new network")
    initial_checkpoint: str | None = Field(None, alias="start", description="model name or path; replaces `preset`")
    network_overrides: dict[str, Any] = Field({}, alias="network", description="changes to the configuration")
    pretrained: bool = Field(True, description="initialize timm models with ImageNet weights")
    augmentation: Literal["varied", "paper"] = "varied"
    loss: Literal["structure", "bce"] = "structure"
    image_directory: Path | None = Field(None, alias="stills", description="an image data set with masks")
    validation_image_count: int = Field(500, alias="held_out_stills", gt=0)
    reserved_image_count: int = Field(1500, alias="reserved_stills", ge=0, description="used by later stages only")
    portrait_directory: Path | None = Field(None, alias="portraits", description="portraits in image/ and matte/")
    background_directory: Path | None = Field(None, alias="backgrounds", description="images without a subject")
    train_adapter: bool = Field(False, description="train DINOv2's low-rank adapter; no tokens are cached")
    video_directory: Path | None = Field(None, alias="clips", description="a video data set with masks")
    video_split: str = Field("train", alias="split")
    validation_videos: list[str] = Field([], alias="held_out_clips", description="default: every fifth sequence")
    flow_directory: Path | None = Field(None, alias="flows", description="forward flows, as SEQUENCE/FRAME.flo")

    def get_source_model(self) -> str | None:
        return self.initial_checkpoint

    def create_scene_sources(
        self, images: ImageSplit, subset: Literal["train", "reserved", "validation"]
    ) -> SceneSources:
        """Combine one `subset` of `images` with the same subset of the portraits, and with the backgrounds."""
        portraits = ImageSplit([], [], [])
        if self.portrait_directory:
            counts = self.validation_image_count, self.reserved_image_count
            portraits = split_images(self.portrait_directory, *counts, self.split_method, "matte")
        backgrounds = list_files(self.background_directory) if self.background_directory else []
        return SceneSources(getattr(images, subset), getattr(portraits, subset), backgrounds)


class StaticRecipe(MsapsRecipe):
    """Stage 1's settings. A sample count of 0 disables the cache and creates samples at each step, as suits a GPU."""

    image_directory: Path = Field(alias="stills")
    rgbd_directory: Path = Field(alias="depth", description="an image data set with depth maps")
    depth_near: DepthNear = Field("dark", description="the polarity of those depth maps")
    rgbd_test_directory: Path | None = Field(None, alias="depth_test", description="its file names are excluded")
    depth_batch_size: int = Field(2, alias="depth_batch", gt=0, description="RGB-D pairs per step")
    image_sample_count: int = Field(0, alias="views", ge=0, description="cached augmented images")
    video_crop_count: int = Field(0, alias="clip_views", ge=0, description="cached subject crops of video frames")
    video_crop_fraction: float = Field(0.1, alias="clip_share", ge=0, le=1, description="their fraction of a batch")
    labeled_rgbd_fraction: float = Field(
        0, alias="labelled_share", ge=0, le=1, description="the fraction of a batch from RGB-D images with masks"
    )
    portrait_fraction: float = Field(0.1, ge=0, le=1, description="the fraction of a batch from `portraits`")
    pet_directory: Path | None = Field(None, alias="pets", description="Oxford-IIIT Pet, in image/ and trimap/")
    pet_fraction: float = Field(0.07, ge=0, le=1, description="the fraction of a batch from `pets`")
    empty_prompt_fraction: float = Field(0.55, alias="unhinted", ge=0, le=1, description="samples without a prompt")


class FlowRecipe(MsapsRecipe):
    """The settings of the stages that take optical flow. A sample count of 0 creates new samples at each step."""

    video_directory: Path = Field(alias="clips")
    real_sample_count: int = Field(0, alias="real_views", ge=0, description="cached video frames")
    synthetic_sample_count: int = Field(
        0, alias="synthetic_views", ge=0, description="cached frames synthesized from the reserved images, if any"
    )
    synthetic_fraction: float = Field(0.5, alias="synthetic_share", ge=0, le=1, description="their fraction of a batch")
    uninformative_fraction: float = Field(
        0.2, alias="misleading", ge=0, le=1, description="synthetic frames whose flow does not reveal the subject"
    )
    validation_sample_count: int = Field(160, alias="held_out_views", gt=0)


class MotionRecipe(FlowRecipe):
    """The settings of stage 2 and of fine-tuning."""

    dropout: float = Field(0, ge=0, lt=1, description="the channel dropout probability on stage 1's features")
