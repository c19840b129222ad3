"""The top-down decoder of the depth, saliency and motion branches."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from figureground.networks.layers import TransformerLayer, make_conv, make_conv_bn_relu, resize_maps


def make_upsampler(in_channels: int, out_channels: int, learned_upsampling: bool) -> nn.Module:
    """Create a channel projection. With `learned_upsampling`, it also upsamples by 2 with a pixel shuffle."""
    if learned_upsampling:
        return nn.Sequential(make_conv(in_channels, 4 * out_channels, 1), nn.PixelShuffle(2))
    return nn.Identity() if in_channels == out_channels else make_conv(in_channels, out_channels, 1)


class FpnDecoder(nn.Module):
    """A feature pyramid network (FPN) over the coarsest `len(widths)` input levels."""

    def __init__(
        self, in_channels: Sequence[int], widths: Sequence[int], attention_layer_count: int, learned_upsampling: bool
    ) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Identity() if channels == width else make_conv_bn_relu(channels, width, 1)
            for channels, width in zip(in_channels[-len(widths) :], widths, strict=True)
        )
        self.context = nn.Sequential(*(TransformerLayer(widths[-1]) for _ in range(attention_layer_count)))
        self.upsamplers = nn.ModuleList(
            make_upsampler(coarse_width, fine_width, learned_upsampling)
            for fine_width, coarse_width in pairwise(widths)
        )
        self.merges = nn.ModuleList(make_conv_bn_relu(width, width) for width in widths[:-1])

    def forward(self, features: Sequence[Tensor], bias: Tensor | float = 0) -> list[Tensor]:
        """Return one feature map per level, fine to coarse. `bias` is added to the coarsest lateral output."""
        *skips, coarsest = (
            lateral(feature) for lateral, feature in zip(self.laterals, features[-len(self.laterals) :], strict=True)
        )
        outputs = [self.context(coarsest + bias)]
        for skip, upsampler, merge in reversed(list(zip(skips, self.upsamplers, self.merges, strict=True))):
            outputs.insert(0, merge(resize_maps(upsampler(outputs[0]), skip.shape) + skip))
        return outputs
