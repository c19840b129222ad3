"""Stage 1: depth and static saliency from one image."""

from typing import NamedTuple

from torch import Tensor, nn

from figureground.models.configs.msaps import DINOV2, MsapsConfig
from figureground.networks.encoders import TimmEncoder, TokenEncoder
from figureground.networks.layers import make_conv, resize_maps
from figureground.networks.msaps.decoder import FpnDecoder, make_upsampler

PROMPT_PATCH_SIZE = 4
"""The prompt embedding's kernel size and stride: prompt pixels per pixel of the coarsest level, along each axis."""


class DecoderOutput(NamedTuple):
    """A decoder's feature maps and the (B, 1, h, w) logit of each, fine to coarse. `logits[0]` is the prediction."""

    features: list[Tensor]
    logits: list[Tensor]


class StaticNetwork(nn.Module):
    """One encoder with a depth decoder and a saliency decoder.

    Unlike the paper's, the saliency decoder takes a prompt that identifies the subject: the crop pass's coarse mask, or
    a user's box.
    """

    def __init__(self, config: MsapsConfig, pretrained: bool = False) -> None:
        super().__init__()
        widths, learned_upsampling = config.saliency_widths, config.learned_upsampling
        self.encoder: TokenEncoder | TimmEncoder = (
            TokenEncoder(widths, config.adapter_rank)
            if config.encoder == DINOV2
            else TimmEncoder(config.encoder, pretrained)
        )
        self.prompt_embedding = nn.Conv2d(2, widths[-1], PROMPT_PATCH_SIZE, PROMPT_PATCH_SIZE, bias=False)
        self.saliency_decoder = FpnDecoder(self.encoder.channels, widths, config.attention, learned_upsampling)
        self.saliency_heads = nn.ModuleList(
            [make_upsampler(widths[0], 1, learned_upsampling), *(make_conv(width, 1, 1) for width in widths[1:])]
        )
        self.depth_decoder = FpnDecoder(self.encoder.channels, config.depth_widths, 0, False)
        self.depth_heads = nn.ModuleList(make_conv(width, 1) for width in config.depth_widths)

    def encode(self, image: Tensor, tokens: Tensor | None) -> list[Tensor]:
        """Encode (B, 3, H, W) normalized images. `tokens` is the frozen backbone's output; None for a timm encoder."""
        return self.encoder(image, tokens) if isinstance(self.encoder, TokenEncoder) else self.encoder(image)

    def decode_saliency(self, features: list[Tensor], prompt: Tensor | None = None) -> DecoderOutput:
        """Decode M_sos.

        Args:
            features: The encoder's output.
            prompt: (B, 2, h, w): a coarse mask and a box, each +1 inside and -1 outside, or all 0 if it is absent.
        """
        height, width = features[-1].shape[2:]
        prompt_size = height * PROMPT_PATCH_SIZE, width * PROMPT_PATCH_SIZE
        bias = 0 if prompt is None else self.prompt_embedding(resize_maps(prompt, prompt_size))
        return _apply_heads(self.saliency_decoder(features, bias), self.saliency_heads)

    def decode_depth(self, features: list[Tensor]) -> DecoderOutput:
        """Decode depth. The sigmoid of a logit is normalized depth in [0, 1], near = 1."""
        return _apply_heads(self.depth_decoder(features), self.depth_heads)


def _apply_heads(features: list[Tensor], heads: nn.ModuleList) -> DecoderOutput:
    return DecoderOutput(features, [head(feature) for head, feature in zip(heads, features, strict=True)])
