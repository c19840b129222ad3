"""The interpolation network, which estimates the mask of a frame between keyframes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.interpolation import MAP_COUNT, InterpolationConfig
from figureground.networks.graph import Graph
from figureground.networks.unet import ResidualUNet
from figureground.networks.weights import load_weights

_LOGIT_EPSILON = 0.002


class InterpolationNetwork(ResidualUNet):
    """Predicts at half resolution the weights of three logits and a shift, which preserves the logits' edges."""

    def __init__(self, config: InterpolationConfig) -> None:
        super().__init__(3 + MAP_COUNT + 2, 4, config.widths)

    def compute_logit(self, image: Tensor, maps: Tensor, distances: Tensor) -> Tensor:
        """Return the subject's (B, 1, S, S) logit.

        Args:
            image: (B, S, S, 3) uint8 RGB.
            maps: (B, MAP_COUNT, S, S) uint8: the two warped probabilities, the guide's, and the two flow confidences.
            distances: (B, 2) float32: the number of frames to each keyframe.
        """
        maps = maps.float() / 255
        probabilities = maps[:, :3].clamp(_LOGIT_EPSILON, 1 - _LOGIT_EPSILON)
        logits = (probabilities / (1 - probabilities)).log()
        colors, confidences = image.permute(0, 3, 1, 2).float() / 64 - 2, 3 * maps[:, 3:] - 2
        features = F.avg_pool2d(torch.cat([colors, logits / 4, confidences], 1), 2)
        proximities = (2 / distances - 1)[..., None, None].expand(-1, -1, *features.shape[2:])
        outputs = self.run_unet(torch.cat([features, proximities], 1))
        weights, shift = F.interpolate(outputs, scale_factor=2.0, mode="bilinear").split(3, 1)
        return ((1 / 3 + weights / 2) * logits).sum(1, keepdim=True) + 2 * shift

    def forward(self, image: Tensor, maps: Tensor, distances: Tensor) -> tuple[Tensor]:
        """Return the (B, S, S) probability. The arguments are those of `compute_logit`."""
        return (self.compute_logit(image, maps, distances).float().sigmoid()[:, 0],)


def build_interpolation_graph(checkpoint: Checkpoint, _graph_name: str, input_size: int) -> Graph:
    """Build the graph of `InterpolationNetwork.forward`."""
    network = InterpolationNetwork(InterpolationConfig.from_stored(checkpoint.metadata.config))
    load_weights(network, checkpoint)
    inputs = {
        "picture": torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8),
        "maps": torch.zeros(1, MAP_COUNT, input_size, input_size, dtype=torch.uint8),
        "distances": torch.ones(1, 2),
    }
    return Graph(network, inputs, ("probability",))
