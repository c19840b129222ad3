"""Stage 2: the moving-object map, from stage 1's features and the flow."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from figureground.models.configs.msaps import PLAIN, MsapsConfig
from figureground.networks.encoders import PlainEncoder, TimmEncoder
from figureground.networks.layers import make_conv_bn_relu, resize_maps
from figureground.networks.msaps.decoder import FpnDecoder, make_upsampler
from figureground.networks.msaps.fusion import Fpm, Isam


class SourceFusion(nn.Module):
    """Fuses the sources at one level: projects each to `width` channels, then applies ISAM and FPM."""

    def __init__(self, source_channels: Sequence[int], width: int, config: MsapsConfig) -> None:
        super().__init__()
        self.transitions = nn.ModuleList(make_conv_bn_relu(channels, width, 1) for channels in source_channels)
        self.isam = Isam(len(source_channels), width) if config.isam else nn.Identity()
        self.fpm = (Fpm if config.fpm else make_conv_bn_relu)(len(source_channels) * width, width)

    def forward(self, sources: Sequence[Tensor]) -> Tensor:
        sources = [transition(source) for transition, source in zip(self.transitions, sources, strict=True)]
        return self.fpm(torch.cat(self.isam(sources), 1))


class MotionNetwork(nn.Module):
    """The flow encoder, one `SourceFusion` per level, and a decoder."""

    def __init__(self, config: MsapsConfig, rgb_channels: Sequence[int], pretrained: bool = False) -> None:
        super().__init__()
        widths = config.fusion_widths
        self.sources = config.sources
        # The static logit is part of the saliency source, so an ablation without that source must not read it.
        self.corrects_static = config.corrects_static and "saliency" in config.sources
        channels = {"rgb": rgb_channels, "depth": config.depth_widths, "saliency": config.saliency_widths}
        if "flow" in config.sources:
            self.flow_encoder: PlainEncoder | TimmEncoder = (
                PlainEncoder(config.flow_channels, (16, *widths))
                if config.flow_encoder == PLAIN
                else TimmEncoder(config.flow_encoder, pretrained, config.flow_channels)
            )
            channels["flow"] = self.flow_encoder.channels
        self.levels = nn.ModuleList(
            SourceFusion([channels[source][level] for source in self.sources], widths[level], config)
            for level in range(-len(widths), 0)
        )
        self.decoder = FpnDecoder(widths, widths, config.attention, config.learned_upsampling)
        self.head = make_upsampler(widths[0], 1 + self.corrects_static, config.learned_upsampling)

    def forward(self, features: Mapping[str, Sequence[Tensor]], static_logit: Tensor, flow: Tensor) -> Tensor:
        """Return the logit of M_mos, (B, 1, h, w) like `static_logit`.

        Args:
            features: Stage 1's "rgb", "depth" and "saliency" feature maps, fine to coarse.
            static_logit: The logit of M_sos.
            flow: (B, C, h, w), in the configuration's `flow_input` encoding.
        """
        if "flow" in self.sources:
            features = {**features, "flow": self.flow_encoder(flow)}
        fused_features = [
            fusion([resize_maps(features[source][level], features["rgb"][level].shape) for source in self.sources])
            for level, fusion in enumerate(self.levels, -len(self.levels))
        ]
        output = resize_maps(self.head(self.decoder(fused_features)[0]), static_logit.shape)
        if not self.corrects_static:
            return output
        gain, shift = output.split(1, 1)
        return 2 * gain.sigmoid() * static_logit + shift
