"""The inference graphs of MS-APS. They take (B, S, S, 3) uint8 images; output maps are (B, h, w) in [0, 1]."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.func import functional_call

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.msaps import MsapsConfig
from figureground.networks.dinov2 import Dinov2Backbone
from figureground.networks.encoders import TokenEncoder
from figureground.networks.graph import Graph
from figureground.networks.layers import normalize_images, resize_maps
from figureground.networks.msaps.network import Msaps


class _BackboneGraphModule(nn.Module):
    """The base of the graph modules that run the frozen backbone, if the encoder has one."""

    def __init__(self, network: Msaps) -> None:
        super().__init__()
        self.network = network
        self.backbone = Dinov2Backbone(has_smoothing=True) if isinstance(network.static.encoder, TokenEncoder) else None
        self._is_folded = False

    def compute_encoder_inputs(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the normalized image and the backbone's tokens."""
        normalized_image = normalize_images(image)
        if self.backbone is None:
            return normalized_image, None
        if self._is_folded:
            return normalized_image, self.backbone(normalized_image)
        return normalized_image, functional_call(self.backbone, self._compute_merged_tensors(), normalized_image)

    def fold_weights(self) -> None:
        """Merge the adapter and the smoothing scales into the backbone once, instead of in each call."""
        if self.backbone:
            tensors = dict(chain(self.backbone.named_parameters(), self.backbone.named_buffers()))
            for name, merged_tensor in self._compute_merged_tensors().items():
                tensors[name].copy_(merged_tensor)
            self._is_folded = True

    def _compute_merged_tensors(self) -> dict[str, Tensor]:
        encoder = self.network.static.encoder
        assert self.backbone and isinstance(encoder, TokenEncoder)
        return self.backbone.compute_merged_tensors(encoder.adapter, encoder.smoothing_scales)


class _TokenGraphModule(_BackboneGraphModule):
    def forward(self, image: Tensor) -> tuple[Tensor | None]:
        return (self.compute_encoder_inputs(image)[1],)


class _StaticGraphModule(_BackboneGraphModule):
    def forward(self, image: Tensor, prompt: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network.run_static_stage(*self.compute_encoder_inputs(image), prompt)
        return resize_maps(output.static.float(), image.shape[1:3]).sigmoid()[:, 0], output.depth.sigmoid()[:, 0]


class _MotionGraphModule(_BackboneGraphModule):
    def forward(self, image: Tensor, flow: Tensor) -> tuple[Tensor, ...]:
        output = self.network.run_static_stage(*self.compute_encoder_inputs(image))
        static_logit = resize_maps(output.static, flow.shape)
        logits = static_logit, output.depth, self.network.motion(output.features, static_logit, flow)
        return tuple(logit.float().sigmoid()[:, 0] for logit in logits)


class _SelectorGraphModule(nn.Module):
    def __init__(self, network: Msaps) -> None:
        super().__init__()
        self.selector = network.selector

    def forward(self, image: Tensor, flow: Tensor, static: Tensor, motion: Tensor) -> tuple[Tensor]:
        return (self.selector(normalize_images(image), flow, static[:, None], motion[:, None]).sigmoid(),)


def build_msaps_graph(checkpoint: Checkpoint, graph_name: str, input_size: int) -> Graph:
    """Build "tokens" (the frozen backbone), "still" (stage 1), "moving" (stages 1 and 2) or "select" (stage 3)."""
    config = MsapsConfig.from_stored(checkpoint.metadata.config)
    network = Msaps(config).load_stages(checkpoint)
    inputs = {"picture": torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8)}
    quantized_module = "backbone" if isinstance(network.static.encoder, TokenEncoder) else None
    if graph_name == "tokens":
        return Graph(_TokenGraphModule(network), inputs, ("tokens",), quantized_module)
    if graph_name == "still":
        inputs["hint"] = torch.zeros(1, 2, input_size // 4, input_size // 4)
        return Graph(_StaticGraphModule(network), inputs, ("static", "depth"), quantized_module)
    flow_size = config.flow_size
    inputs["flow"] = torch.zeros(1, config.flow_channels, flow_size, flow_size)
    if graph_name == "moving":
        return Graph(_MotionGraphModule(network), inputs, ("static", "depth", "motion"), quantized_module)
    inputs |= {name: torch.zeros(1, flow_size, flow_size) for name in ("static", "motion")}
    return Graph(_SelectorGraphModule(network), inputs, ("score",))
