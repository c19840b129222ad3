"""The configuration and presets of MS-APS."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from figureground.models.configs.base import NetworkConfig

Source = Literal["rgb", "depth", "flow", "saliency"]
STAGE_1_SOURCES = ("rgb", "depth", "saliency")
STAGES = ("static", "motion", "selector")
DINOV2 = "dinov2-small"
PLAIN = "plain"


@dataclass(frozen=True)
class MsapsConfig(NetworkConfig):
    """Widths run from fine to coarse. A decoder with fewer widths than the encoder has levels uses the coarsest.

    Attributes:
        encoder: "dinov2-small" (a frozen backbone plus an edge encoder), or a timm model name.
        flow_encoder: "plain" or a timm model name.
        selector: "plain" or the timm model name of a ResNet.
        size: The input size of the full-frame pass, in pixels. Inputs are square.
        crop_size: The input size of the crop pass; 0 disables it.
        flow_size: The size of the flow input.
        saliency_widths: The channel counts of stage 1's saliency decoder.
        depth_widths: The channel counts of stage 1's depth decoder.
        fusion_widths: The channel counts of stage 2's sources, ISAM, FPM and decoder.
        attention: The number of transformer layers at the coarsest level of the saliency and motion decoders.
        learned_upsampling: Upsample by pixel shuffle, which recovers detail within a token's patch.
        corrects_static: The motion decoder predicts a gain and a shift of the static logit, instead of a new logit.
        flow: The flow estimator.
        flow_input: "picture" is the forward flow's color-wheel image. "residual" is both flows minus camera motion.
        sources: The sources that stage 2 fuses.
        isam: Apply ISAM to the sources.
        fpm: Merge the sources with FPM; if False, with one convolution.
        keyframe_interval: The three stages run on every nth frame. Their maps are propagated by flow to the others.
        propagation_decay: The factor on a map's weight per frame of propagation; 0 makes frames independent.
        adapter_rank: The rank of the update to each of DINOv2's linear layers; 0 leaves them as published.
        boundary_features: The selector also reads statistics of the two maps' boundaries.
    """

    STORED_NAMES: ClassVar[dict[str, str]] = {
        "crop_size": "look_size",
        "keyframe_interval": "key_interval",
        "propagation_decay": "memory",
    }

    encoder: str = DINOV2
    flow_encoder: str = PLAIN
    selector: str = PLAIN
    size: int = 320
    crop_size: int = 256
    flow_size: int = 160
    saliency_widths: tuple[int, ...] = (16, 32, 64, 128)
    depth_widths: tuple[int, ...] = (16, 32)
    fusion_widths: tuple[int, ...] = (24, 48)
    attention: int = 2
    learned_upsampling: bool = True
    corrects_static: bool = True
    flow: Literal["dis", "raft"] = "dis"
    flow_input: Literal["picture", "residual"] = "residual"
    sources: tuple[Source, ...] = get_args(Source)
    isam: bool = True
    fpm: bool = True
    keyframe_interval: int = 4
    propagation_decay: float = 0.85
    adapter_rank: int = 0
    boundary_features: bool = False

    def __post_init__(self) -> None:
        # The messages name the stored keys, which are what a recipe sets.
        if not self.sources or not set(self.sources) <= set(get_args(Source)):
            raise ValueError(f"sources must be a subset of {', '.join(get_args(Source))}, got {self.sources}")
        if any(size % 32 or not 0 <= size <= 2048 for size in (self.size, self.crop_size)):
            raise ValueError(
                f"size and look_size must be multiples of 32 up to 2048, got {self.size} and {self.crop_size}"
            )
        if self.keyframe_interval < 1:
            raise ValueError(f"key_interval must be at least 1, got {self.keyframe_interval}")
        if not 0 <= self.propagation_decay < 1 or (self.keyframe_interval > 1 and not self.propagation_decay):
            raise ValueError(f"memory must be in [0, 1), and above 0 if key_interval > 1, got {self.propagation_decay}")
        if self.adapter_rank < 0 or (self.adapter_rank and self.encoder != DINOV2):
            raise ValueError(f"adapter_rank must be 0, or positive with encoder {DINOV2!r}, got {self.adapter_rank}")

    @property
    def video_input_size(self) -> int:
        """The size at which stage 1 runs alone on a video frame: `crop_size`, or `size` without a crop pass."""
        return self.crop_size or self.size

    @property
    def flow_channels(self) -> int:
        return 3 if self.flow_input == "picture" else 6


PRESETS = {
    "base": MsapsConfig(),
    "fast": MsapsConfig(
        encoder="mobilenetv3_large_100.ra_in1k",
        saliency_widths=(8, 24, 48, 96, 128),
        depth_widths=(8, 16, 32),
        fusion_widths=(16, 32, 64),
    ),
    "msaps-paper": MsapsConfig(
        encoder="resnet101.tv_in1k",
        flow_encoder="resnet101.tv_in1k",
        selector="resnet34.tv_in1k",
        size=384,
        crop_size=0,
        flow_size=384,
        saliency_widths=(64, 64, 256, 256, 256),
        depth_widths=(64, 64, 256, 256, 256),
        fusion_widths=(256,) * 5,
        attention=0,
        learned_upsampling=False,
        corrects_static=False,
        flow="raft",
        flow_input="picture",
        keyframe_interval=1,
        propagation_decay=0,
    ),
}
