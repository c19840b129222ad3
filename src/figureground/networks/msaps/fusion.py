"""The two modules that fuse the sources at one level (Eqs. 1 to 5)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from figureground.networks.layers import make_conv, make_conv_bn_relu, resize_maps

POOL_SIZES = (2, 4, 6)


def pool_pyramid(maps: Tensor) -> Tensor:
    """Average-pool (B, S, H, W) `maps` over each of POOL_SIZES and globally. Returns (B, S, 4, H, W)."""
    pooled = [F.avg_pool2d(maps, min(pool_size, *maps.shape[2:])) for pool_size in POOL_SIZES]
    global_mean = maps.mean((2, 3), keepdim=True).expand_as(maps)
    return torch.stack([*(resize_maps(level, maps.shape) for level in pooled), global_mean], 2)


class Isam(nn.Module):
    """Interoceptive spatial attention module: weights each source by a map that is computed from all sources."""

    def __init__(self, source_count: int, width: int) -> None:
        super().__init__()
        self.mix = make_conv_bn_relu(source_count * width, width)
        self.split = make_conv(width, source_count)
        # One group per source: each source's 4 pooled maps have an independent 4 -> 1 convolution.
        self.attend = nn.Conv2d(source_count * (len(POOL_SIZES) + 1), source_count, 3, padding=1, groups=source_count)

    def forward(self, sources: Sequence[Tensor]) -> list[Tensor]:
        maps = self.split(self.mix(torch.cat(list(sources), 1)))  # Eq. 1
        attention = self.attend(pool_pyramid(maps).flatten(1, 2)).sigmoid()  # Eq. 2
        return [source * (1 + weight) for source, weight in zip(sources, attention.split(1, 1), strict=True)]  # Eq. 3


class Fpm(nn.Module):
    """Feature purification module: the sources' common features minus their exclusive ones (Eqs. 4 and 5)."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.common = make_conv_bn_relu(in_channels, width)
        self.exclusive = make_conv_bn_relu(in_channels, width)

    def forward(self, sources: Tensor) -> Tensor:
        return self.common(sources) - self.exclusive(sources)
