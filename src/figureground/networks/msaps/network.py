"""The complete MS-APS network."""

from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor, nn

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.msaps import MsapsConfig
from figureground.networks.msaps.motion import MotionNetwork
from figureground.networks.msaps.selector import Selector
from figureground.networks.msaps.static import StaticNetwork
from figureground.networks.weights import load_weights


class StaticStageOutput(NamedTuple):
    """Stage 1's feature maps by source, at the levels that stage 2 fuses, and its two (B, 1, h, w) logits."""

    features: dict[str, list[Tensor]]
    static: Tensor
    depth: Tensor


class Msaps(nn.Module):
    """The three stages. Those named in `pretrained` initialize their timm models with ImageNet weights."""

    def __init__(self, config: MsapsConfig, pretrained: Collection[str] = ()) -> None:
        super().__init__()
        self.config = config
        self.static = StaticNetwork(config, "static" in pretrained)
        self.motion = MotionNetwork(config, self.static.encoder.channels, "motion" in pretrained)
        self.selector = Selector(config, "selector" in pretrained)

    def load_stages(self, checkpoint: Checkpoint) -> "Msaps":
        """Load the stages in `checkpoint.metadata.trained`. The other stages are unchanged."""
        for stage in checkpoint.metadata.trained:
            load_weights(self.get_submodule(stage), checkpoint, f"{stage}.")
        return self

    def run_static_stage(self, image: Tensor, tokens: Tensor | None, prompt: Tensor | None = None) -> StaticStageOutput:
        """Run stage 1's encoder and both of its decoders."""
        encoder_features = self.static.encode(image, tokens)
        saliency = self.static.decode_saliency(encoder_features, prompt)
        depth = self.static.decode_depth(encoder_features)
        features = {"rgb": encoder_features, "depth": depth.features, "saliency": saliency.features}
        level_count = len(self.config.fusion_widths)
        return StaticStageOutput(
            {name: maps[-level_count:] for name, maps in features.items()}, saliency.logits[0], depth.logits[0]
        )
