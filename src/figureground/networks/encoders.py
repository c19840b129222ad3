"""Encoders. Each returns feature maps from fine to coarse, halving in size, and lists their `channels`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from figureground.errors import FiguregroundError
from figureground.networks import dinov2
from figureground.networks.layers import make_conv_bn_relu


class PlainEncoder(nn.Module):
    """A stack of strided convolutions, trained from scratch."""

    def __init__(self, in_channels: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.channels = list(channels)
        self.stages = nn.ModuleList([make_conv_bn_relu(in_channels, channels[0], 4, 2)])
        self.stages.extend(
            nn.Sequential(make_conv_bn_relu(previous_width, width, 2, 2), make_conv_bn_relu(width, width))
            for previous_width, width in pairwise(channels)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class TimmEncoder(nn.Module):
    """A convolutional timm model, without its classifier."""

    def __init__(self, model_name: str, pretrained: bool, in_channels: int = 3) -> None:
        super().__init__()
        self.network = create_timm_network(model_name, pretrained, features_only=True, in_chans=in_channels)
        self.channels: list[int] = self.network.feature_info.channels()  # type: ignore[union-attr, operator]

    def forward(self, image: Tensor) -> list[Tensor]:
        return list(self.network(image))


class TokenEncoder(nn.Module):
    """The trainable part of the DINOv2 encoder.

    An edge encoder computes the fine levels from the image. The coarsest level is a projection of the tokens.
    """

    smoothing_scales: Tensor

    def __init__(self, channels: Sequence[int], adapter_rank: int = 0) -> None:
        super().__init__()
        self.channels = list(channels)
        self.edge_encoder = PlainEncoder(3, channels[:-1])
        self.project = nn.Sequential(
            nn.BatchNorm2d(dinov2.CHANNELS, affine=False), nn.Conv2d(dinov2.CHANNELS, channels[-1], 1)
        )
        self.register_buffer("smoothing_scales", torch.ones(dinov2.SMOOTHING_SCALES_SHAPE))
        self.adapter = dinov2.LowRankAdapter(adapter_rank) if adapter_rank else None

    def forward(self, image: Tensor, tokens: Tensor) -> list[Tensor]:
        return [*self.edge_encoder(image), self.project(tokens)]


def create_timm_network(model_name: str, pretrained: bool, **options: object) -> nn.Module:
    """Build a timm model. The hub is contacted only if `pretrained` is True."""
    import timm

    if not timm.is_model(model_name) or ":" in model_name:  # timm downloads the configuration of "source:name".
        raise FiguregroundError(f"an encoder or selector must be a timm model name, got {model_name!r}")
    try:
        return timm.create_model(model_name, pretrained, **options)  # type: ignore[arg-type]
    except OSError as error:
        message = f"could not download the pretrained weights of {model_name} from Hugging Face"
        raise FiguregroundError(message) from error
