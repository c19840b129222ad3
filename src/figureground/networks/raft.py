"""torchvision's RAFT as an optical flow estimator."""

import cv2
import numpy as np
import torch
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

from figureground.errors import FiguregroundError
from figureground.ops.resize import resize_flow

MIN_INPUT_SIZE = 128


class RaftFlowEstimator:
    """A `FlowEstimator`. With `pretrained`, the constructor downloads the weights on first use."""

    def __init__(self, device: str = "cpu", pretrained: bool = True) -> None:
        self.device = device
        try:
            network = raft_large(weights=Raft_Large_Weights.C_T_SKHT_V2 if pretrained else None)
        except OSError as error:
            raise FiguregroundError(f"could not download RAFT's weights: {error}") from error
        self.network = network.eval().requires_grad_(False).to(device)

    def __call__(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the (H, W, 2) float32 flow from `source` to `target`, both (H, W, 3) uint8."""
        height, width = source.shape[:2]
        size = [max(MIN_INPUT_SIZE, -(-length // 8) * 8) for length in (width, height)]
        pair = torch.from_numpy(np.stack([cv2.resize(image, size) for image in (source, target)]))
        pair = pair.to(self.device).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        flow = self.network(pair[:1], pair[1:])[-1][0].permute(1, 2, 0).cpu().numpy()
        return resize_flow(flow, width, height)
