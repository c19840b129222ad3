"""The complete DRLF network: the streams, their fusion and the second pass."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from figureground.models.configs.drlf import LEVEL_COUNT, DrlfConfig
from figureground.networks.drlf.recombination import PRIOR_CHANNEL_COUNT, recombine_channels
from figureground.networks.drlf.stream import Stream, TopDownDecoder
from figureground.networks.layers import make_conv, resize_maps


class LogitCorrection(NamedTuple):
    """An affine correction of the prior's logit, as two (B, 1, h, w) maps.

    It is upsampled before it is applied, which preserves the prior's edges. In a network without a prior, `gain` is 0
    and `shift` is the logit.
    """

    gain: Tensor
    shift: Tensor

    def correct_logit(self, prior: Tensor) -> Tensor:
        """Return `gain * prior + shift`, at the size of `prior`."""
        return resize_maps(self.gain, prior.shape) * prior + resize_maps(self.shift, prior.shape)


class PassOutput(NamedTuple):
    """One pass's correction, and its side outputs: the logits of each stream's A_i and of each route's F_k."""

    correction: LogitCorrection
    stream_logits: list[list[Tensor]]
    route_logits: list[list[Tensor]]


class StreamFusion(nn.Module):
    """One decoder per route across the streams, and the final merge (Eq. 3)."""

    def __init__(self, config: DrlfConfig) -> None:
        super().__init__()
        self.routes, self.has_prior = config.list_routes(), config.prior
        widths = config.widths[::-1]
        # As in the authors' release, a fusion block's output has the width of the streams' next finer level.
        route_widths = [[widths[min(index.level + 1, LEVEL_COUNT - 1)] for index in route[1:]] for route in self.routes]
        self.route_decoders = nn.ModuleList(
            TopDownDecoder([widths[index.level] for index in route], block_widths)
            for route, block_widths in zip(self.routes, route_widths, strict=True)
        )
        # The merge is initialized to the identity correction, or without a prior to the mean of the routes' logits.
        feature_count, route_count = sum(block_widths[-1] for block_widths in route_widths), len(self.routes)
        self.merge = make_conv(feature_count, 2, 1) if self.has_prior else make_conv(route_count, 1, 1)
        nn.init.constant_(self.merge.weight, 0 if self.has_prior else 1 / route_count)
        self.merge.bias = nn.Parameter(torch.zeros(self.merge.out_channels))

    def forward(self, stream_features: list[list[Tensor]]) -> tuple[LogitCorrection, list[list[Tensor]]]:
        """Map each stream's A_1 to A_4 to the correction and each route's logits."""
        route_outputs = [
            decoder([stream_features[index.stream][index.level] for index in route])
            for decoder, route in zip(self.route_decoders, self.routes, strict=True)
        ]
        route_logits = [logits for _, logits in route_outputs]
        merge_inputs = [features[-1] if self.has_prior else logits[-1] for features, logits in route_outputs]
        merged = self.merge(torch.cat([resize_maps(maps, stream_features[0][-1].shape) for maps in merge_inputs], 1))
        if self.has_prior:
            return LogitCorrection(2 * merged[:, :1].sigmoid(), 2 * merged[:, 1:]), route_logits
        return LogitCorrection(torch.zeros_like(merged), merged), route_logits


class Drlf(nn.Module):
    """Predicts a `LogitCorrection` from an RGB-D image and a prior.

    `image` is (B, S, S, 3) uint8 RGB. `depth` is (B, 1, S, S) in [0, 1], near = 1. `prior` is a (B, 1, S, S) logit.
    With `pretrained`, a timm encoder is initialized with ImageNet weights.
    """

    def __init__(self, config: DrlfConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.streams = nn.ModuleList(
            Stream(config, len(planes) + PRIOR_CHANNEL_COUNT * config.prior, pretrained) for planes in config.streams
        )
        self.fusion = StreamFusion(config)

    def run_pass(self, image: Tensor, depth: Tensor, prior: Tensor) -> PassOutput:
        """Run the streams and their fusion once."""
        stream_inputs = recombine_channels(self.config, image, depth, prior)
        stream_outputs = [stream(inputs) for stream, inputs in zip(self.streams, stream_inputs, strict=True)]
        correction, route_logits = self.fusion([features for features, _ in stream_outputs])
        return PassOutput(correction, [logits for _, logits in stream_outputs], route_logits)

    def forward(self, image: Tensor, depth: Tensor, prior: Tensor) -> LogitCorrection:
        """Run every pass, and return one correction that applies their changes, weighted by `config.pass_weights`."""
        composed = first = self.run_pass(image, depth, prior).correction
        if self.config.passes == 2:
            second = self.run_pass(image, *compute_second_pass_inputs(first, prior)).correction
            composed = LogitCorrection(second.gain * first.gain, second.correct_logit(first.shift))
        first_weight, second_weight = self.config.pass_weights
        gain, shift = (
            (first_weight - second_weight) * first_term + second_weight * composed_term
            for first_term, composed_term in zip(first, composed, strict=True)
        )
        return LogitCorrection(gain + (1 - first_weight), shift)


def compute_second_pass_inputs(first_correction: LogitCorrection, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Return the second pass's `depth` and `prior`: the first pass's probability and logit (Eq. 5)."""
    logit = first_correction.correct_logit(prior)
    return logit.sigmoid(), logit
