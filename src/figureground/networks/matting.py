"""The matting network, which corrects a prior alpha matte from the image."""

import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.matting import SIZE_MULTIPLE, MattingConfig
from figureground.networks.graph import Graph
from figureground.networks.unet import ResidualUNet
from figureground.networks.weights import load_weights

COLOR_REGULARIZATION = 0.004
"""The squared distance between foreground and background colors below which the color line is uninformative."""


class MattingNetwork(ResidualUNet):
    """A U-Net on features of the local foreground and background colors."""

    def __init__(self, config: MattingConfig) -> None:
        super().__init__(8, 2, config.widths)

    def forward(self, image: Tensor, prior: Tensor, is_matte: Tensor) -> tuple[Tensor]:
        """Return (B, H, W) alpha, which the caller clips to [0, 1].

        Args:
            image: (B, H, W, 3) uint8 RGB.
            prior: (B, H, W) uint8.
            is_matte: (B,) float32: 1 if `prior` is this network's output at a coarser scale, 0 if it is a probability.
        """
        color, alpha = image.permute(0, 3, 1, 2).float() / 255, prior[:, None].float() / 255
        foreground, background = _estimate_local_colors(color, alpha).chunk(2, 1)
        foreground_distance, background_distance, separation = (
            (difference * difference).sum(1, keepdim=True)
            for difference in (color - foreground, color - background, foreground - background)
        )
        # The color's projection onto the line from the background's color (-1) to the foreground's (1).
        projection = ((background_distance - foreground_distance) / (separation + COLOR_REGULARIZATION)).clamp(-2, 2)
        distances = [
            3 * (distance + 1e-4).sqrt().sqrt() - 1.5 for distance in (foreground_distance, background_distance)
        ]
        mode = is_matte[:, None, None, None] + 0 * alpha
        features = torch.cat([4 * color - 2, projection, *distances, 4 * alpha - 2, mode], 1)
        gain, shift = self.run_unet(features).chunk(2, 1)
        return ((alpha + 0.5 * (shift + gain * projection))[:, 0],)


def build_matting_graph(checkpoint: Checkpoint, _graph_name: str, _input_size: int) -> Graph:
    """Build the graph of `MattingNetwork.forward`, for any batch size, height and width."""
    network, size = MattingNetwork(MattingConfig.from_stored(checkpoint.metadata.config)), 6 * SIZE_MULTIPLE
    load_weights(network, checkpoint)
    inputs = {
        "picture": torch.zeros(2, size, 2 * size, 3, dtype=torch.uint8),
        "prior": torch.zeros(2, size, 2 * size, dtype=torch.uint8),
        "is_matte": torch.zeros(2),
    }
    axes = {0: "batch_size", 1: "height", 2: "width"}
    dynamic_axes = {"picture": axes, "prior": axes, "is_matte": {0: "batch_size"}}
    return Graph(network, inputs, ("alpha",), dynamic_axes=dynamic_axes)


def _estimate_local_colors(color: Tensor, alpha: Tensor) -> Tensor:
    """Return (B, 6, H, W): the mean colors of the nearby pixels that are confidently foreground, and background."""
    color, alpha = F.avg_pool2d(color, 2), F.avg_pool2d(alpha, 2)
    weights = [(fraction * fraction) * (fraction * fraction) for fraction in (alpha, 1 - alpha)]
    sums = F.avg_pool2d(torch.cat([*(color * weight for weight in weights), *weights], 1), 4)
    near = F.avg_pool2d(sums, 3, 1, 1)
    sums = near + 0.1 * F.avg_pool2d(near, 7, 1, 3)
    colors = [sums[:, 3 * index : 3 * index + 3] / (sums[:, 6 + index : 7 + index] + 1e-7) for index in range(2)]
    return F.interpolate(torch.cat(colors, 1), scale_factor=8.0, mode="bilinear")
