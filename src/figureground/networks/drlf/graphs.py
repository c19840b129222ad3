"""The inference graph of DRLF."""

import torch
from torch import Tensor, nn

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.drlf import DrlfConfig
from figureground.networks.drlf.network import Drlf
from figureground.networks.graph import Graph
from figureground.networks.weights import load_weights


class _DrlfGraphModule(nn.Module):
    def __init__(self, network: Drlf) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, depth: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        gain, shift = self.network(image, depth[:, None], prior[:, None])
        return gain[:, 0], shift[:, 0]


def build_drlf_graph(checkpoint: Checkpoint, _graph_name: str, input_size: int) -> Graph:
    """Build the "rgbd" graph, which runs every pass. The subject's logit is `gain * prior + shift`.

    `nearness` is the normalized depth in [0, 1], near = 1, and `prior` is stage 1's logit.
    """
    network = Drlf(DrlfConfig.from_stored(checkpoint.metadata.config))
    load_weights(network, checkpoint)
    inputs = {"picture": torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8)}
    inputs |= {name: torch.zeros(1, input_size, input_size) for name in ("nearness", "prior")}
    return Graph(_DrlfGraphModule(network), inputs, ("gain", "shift"))
