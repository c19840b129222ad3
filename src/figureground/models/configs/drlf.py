"""The configuration, fusion topology and presets of DRLF."""

import re
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, Literal, NamedTuple

from figureground.models.configs.base import NetworkConfig

PLAIN = "plain"
PLANES = "RGBYUVD"
LEVEL_COUNT = 4


class FeatureIndex(NamedTuple):
    """Identifies one of a stream's feature maps. Level 0 is the paper's A_1, the coarsest."""

    stream: int
    level: int


@dataclass(frozen=True)
class DrlfConfig(NetworkConfig):
    """Widths run from fine to coarse.

    Attributes:
        encoder: "plain" or a timm model name.
        size: The input size in pixels. The whole frame is resized to a square.
        channels: The channel counts of the plain encoder's five levels.
        widths: The channel counts of A_4 to A_1.
        streams: Each stream's input channels, as letters of RGB, YUV and D for depth.
        fusion: "D" is the paper's cross-stream chains. "A" to "C" reconstruct the schemes that it compares them with.
            "concatenation" merges the streams' independent predictions.
        passes: With 2, the first pass's output replaces depth in a second pass (Eq. 5).
        prior: The streams also read stage 1's map, and the final merge predicts a gain and a shift of its logit.
        pass_weights: The fraction of each pass's logit correction that is applied. Training on perturbed priors makes
            the network overcorrect accurate ones.
    """

    STORED_NAMES: ClassVar[dict[str, str]] = {"pass_weights": "shares"}

    encoder: str = PLAIN
    size: int = 96
    channels: tuple[int, int, int, int, int] = (8, 16, 32, 48, 64)
    widths: tuple[int, int, int, int] = (8, 16, 24, 32)
    streams: tuple[str, ...] = ("DGB", "RDB", "RGD")
    fusion: Literal["concatenation", "A", "B", "C", "D"] = "D"
    passes: int = 2
    prior: bool = True
    pass_weights: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        pattern = f"[{PLANES}]{{1,4}}"
        if not 1 <= len(self.streams) <= 3 or not all(re.fullmatch(pattern, stream) for stream in self.streams):
            raise ValueError(f"streams must be 1 to 3 strings of 1 to 4 letters from {PLANES}, got {self.streams}")
        if len(self.streams) == 1 and self.fusion != "concatenation":
            raise ValueError(f'fusion must be "concatenation" when len(streams) == 1, got {self.fusion!r}')
        if self.passes not in (1, 2):
            raise ValueError(f"passes must be 1 or 2, got {self.passes}")
        if self.size % 32 or not 32 <= self.size <= 1024:
            raise ValueError(f"size must be a multiple of 32 up to 1024, got {self.size}")
        if min(*self.channels, *self.widths) < 1:
            raise ValueError(f"channels and widths must be at least 1, got {self.channels} and {self.widths}")

    def list_routes(self) -> list[list[FeatureIndex]]:
        """Return the fusion topology. The feature maps of each route are fused in order."""
        streams, levels = range(len(self.streams)), range(LEVEL_COUNT)
        pairs = [(stream, streams[stream - 1]) for stream in streams]
        if self.fusion in ("A", "B"):
            fused_levels = levels if self.fusion == "B" else levels[-1:]
            return [[FeatureIndex(stream, level) for stream in pair] for pair in pairs for level in fused_levels]
        orders: list[tuple[int, ...]] = [pair * 2 for pair in pairs]  # Eq. 3
        if self.fusion == "concatenation":
            orders = [(stream,) * LEVEL_COUNT for stream in streams]  # Eq. 2
        if self.fusion == "C":
            orders = [order for pair in pairs for order in product(pair, repeat=LEVEL_COUNT) if len(set(order)) == 2]
        return [list(map(FeatureIndex, order, levels)) for order in orders]

    def replace_depth_with_color(self) -> "DrlfConfig":
        """Return a copy in which each D is the color channel that it replaced, for the first training step."""

        def restore_color(stream: str) -> str:
            colors = "YUVY" if set(stream) & set("YUV") else "RGBG"
            return "".join(color if plane == "D" else plane for plane, color in zip(stream, colors, strict=False))

        return replace(self, streams=tuple(map(restore_color, self.streams)))


PRESETS = {
    "drlf": DrlfConfig(encoder="mobilenetv4_conv_small.e2400_r224_in1k", size=128),
    "drlf-paper": DrlfConfig(encoder="vgg16.tv_in1k", size=224, widths=(64, 64, 128, 256), prior=False),
}
