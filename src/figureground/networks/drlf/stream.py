"""One stream, and the top-down decoder that both the streams and the fusion routes use."""

import torch
from torch import Tensor, nn

from figureground.errors import FiguregroundError
from figureground.models.configs.drlf import LEVEL_COUNT, PLAIN, DrlfConfig
from figureground.networks.encoders import PlainEncoder, TimmEncoder
from figureground.networks.layers import make_conv, resize_maps


class FusionBlock(nn.Module):
    """The paper's f(bn(fine), bn(coarse)): upsample the coarse operand, concatenate, and convolve twice."""

    def __init__(self, fine_channels: int, coarse_channels: int, out_channels: int) -> None:
        super().__init__()
        self.fine, self.coarse = nn.BatchNorm2d(fine_channels), nn.BatchNorm2d(coarse_channels)
        first_conv = make_conv(fine_channels + coarse_channels, fine_channels)
        second_conv = make_conv(fine_channels, out_channels)
        for conv in (first_conv, second_conv):
            nn.init.kaiming_normal_(conv.weight)
        self.mix = nn.Sequential(nn.ReLU(inplace=True), first_conv, nn.ReLU(inplace=True), second_conv)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.mix(torch.cat([self.fine(fine), resize_maps(self.coarse(coarse), fine.shape)], 1))


class TopDownDecoder(nn.Module):
    """Fuses feature maps in order, each with the previous block's output. Every block has a logit head."""

    def __init__(self, in_channels: list[int], widths: list[int]) -> None:
        super().__init__()
        self.fusion_blocks = nn.ModuleList(map(FusionBlock, in_channels[1:], [in_channels[0], *widths], widths))
        self.heads = nn.ModuleList(nn.Sequential(nn.ReLU(), make_conv(width, 1, 1)) for width in widths)

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each block's output and its (B, 1, h, w) logit."""
        outputs = features[:1]
        for block, feature in zip(self.fusion_blocks, features[1:], strict=True):
            outputs.append(block(feature, outputs[-1]))
        return outputs[1:], [head(output) for head, output in zip(self.heads, outputs[1:], strict=True)]


class Stream(nn.Module):
    """An encoder, and a decoder that fuses its levels C_5 to C_1 into A_1 to A_4 (Eq. 1)."""

    def __init__(self, config: DrlfConfig, in_channels: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = (
            PlainEncoder(in_channels, config.channels)
            if config.encoder == PLAIN
            else _create_timm_encoder(config.encoder, in_channels, pretrained)
        )
        self.decoder = TopDownDecoder(self.encoder.channels[LEVEL_COUNT::-1], list(config.widths[::-1]))

    def forward(self, inputs: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return A_1 to A_4, and their logits."""
        return self.decoder(self.encoder(inputs)[LEVEL_COUNT::-1])


def _create_timm_encoder(model_name: str, in_channels: int, pretrained: bool) -> TimmEncoder:
    encoder = TimmEncoder(model_name, pretrained, in_channels)
    if len(encoder.channels) <= LEVEL_COUNT:
        raise FiguregroundError(
            f"encoder must have at least {LEVEL_COUNT + 1} levels, got {model_name!r} with {len(encoder.channels)}"
        )
    if model_name.startswith("vgg"):  # The paper's fourth max-pool has stride 1.
        pool = [layer for layer in encoder.modules() if isinstance(layer, nn.MaxPool2d)][3]
        pool.kernel_size, pool.stride, pool.padding = 3, 1, 1
    if model_name.startswith("mobilenetv4"):  # The last layer only expands the channels for the classifier.
        last_stage = encoder.get_submodule("network.blocks")[-1]  # type: ignore[index]
        encoder.channels[-1], last_stage[0] = last_stage[0].conv.in_channels, nn.Identity()
    return encoder
