"""A small residual U-Net without normalization layers."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from figureground.networks.layers import make_conv


class ResidualUNet(nn.Module):
    """The base of the matting and interpolation networks, which compute its inputs and apply its outputs.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels. The outputs start at 0.
        widths: The channel counts of the levels. The first has stride 2, and each later one twice the previous stride.
    """

    def __init__(self, in_channels: int, out_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.stem = nn.Conv2d(in_channels, widths[0], 4, 2, 1)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(fine, coarse, 2, 2), nn.ReLU(), *(_ResidualConv(coarse) for _ in range(1 + (level > 0)))
            )
            for level, (fine, coarse) in enumerate(pairwise(widths))
        )
        self.projections = nn.ModuleList(make_conv(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(_ResidualConv(width) for width in widths[:-1])
        self.head = make_conv(widths[0], 4 * out_channels)
        nn.init.zeros_(self.head.weight)

    def run_unet(self, inputs: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W). H and W are multiples of the coarsest stride."""
        features = [self.stem(inputs).relu()]
        for stage in self.encoder:
            features.append(stage(features[-1]))
        maps = features.pop()
        for project, merge in reversed(list(zip(self.projections, self.decoder, strict=True))):
            maps = merge(F.interpolate(project(maps), scale_factor=2.0) + features.pop())
        return F.pixel_shuffle(self.head(maps), 2)


class _ResidualConv(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = make_conv(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.conv(maps) + maps).relu()
