"""Data-level recombination: the input channels of each stream."""

import torch
from torch import Tensor

from figureground.models.configs.drlf import PLANES, DrlfConfig
from figureground.networks.layers import make_device_tensor, normalize_images

PRIOR_CHANNEL_COUNT = 3
"""The channels that a prior adds to every stream: its logit and two depth cues."""
_RGB_TO_YUV = (0.299, 0.587, 0.114, -0.147, -0.289, 0.436, 0.615, -0.515, -0.100)
_DEPTH_BIN_COUNT = 16


def recombine_channels(config: DrlfConfig, image: Tensor, depth: Tensor, prior: Tensor) -> list[Tensor]:
    """Return each stream's (B, C, S, S) input. The tensor arguments are those of `Drlf`."""
    rgb = normalize_images(image)
    yuv = torch.einsum("yc,bchw->byhw", make_device_tensor(_RGB_TO_YUV, rgb.device).view(3, 3), rgb).float()
    planes = dict(zip(PLANES, [*rgb.split(1, 1), *yuv.split(1, 1), 4 * depth - 2], strict=True))
    stream_channels = [[planes[letter] for letter in stream] for stream in config.streams]
    if config.prior:
        scaled_prior, depth_cues = prior.clamp(-7, 7) / 3, _compute_depth_cues(depth, prior.sigmoid())
        for stream, channels in zip(config.streams, stream_channels, strict=True):
            channels += [scaled_prior, depth_cues if "D" in stream else torch.zeros_like(depth_cues)]
    return [torch.cat(channels, 1).contiguous(memory_format=torch.channels_last) for channels in stream_channels]


def compute_depth_affinity(depth: Tensor, probability: Tensor) -> Tensor:
    """Compare the density of each pixel's depth in the foreground's and the background's depth histograms.

    Args:
        depth: (B, 1, H, W) normalized depth in [0, 1].
        probability: (B, 1, H, W) foreground probability.

    Returns:
        (B, 1, H, W), from -1 for a depth that only the background has to 1 for one that only the foreground has.
    """
    bin_centers = torch.arange(_DEPTH_BIN_COUNT, device=depth.device)[:, None, None]
    bin_weights = (1 - (depth * (_DEPTH_BIN_COUNT - 1) - bin_centers).abs()).relu()
    # The epsilons give an affinity of 0 for an empty foreground and for an empty bin.
    foreground, background = (
        (bin_weights * weight).mean((2, 3), keepdim=True) / weight.mean((2, 3), keepdim=True) + 1e-3
        for weight in (probability + 1e-3, 1 - probability + 1e-3)
    )
    return (bin_weights * ((foreground - background) / (foreground + background))).sum(1, keepdim=True)


def _compute_depth_cues(depth: Tensor, probability: Tensor) -> Tensor:
    """Return (B, 2, H, W): the depth relative to the foreground's mean, and the depth affinity.

    Both use statistics of the whole image, which a small convolutional network would learn slowly.
    """
    weight = probability + 1e-3
    mean_depth = (depth * weight).mean((2, 3), keepdim=True) / weight.mean((2, 3), keepdim=True)
    return 2 * torch.cat([(4 * (depth - mean_depth)).tanh(), compute_depth_affinity(depth, probability)], 1)
