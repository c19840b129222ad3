"""The DINOv2-small backbone, whose frozen weights come from the hub, and its adapter, which checkpoints store."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from figureground.models.graph_specs.msaps import DINOV2_WEIGHTS as WEIGHTS
from figureground.networks.layers import resize_maps
from figureground.networks.weights import load_transformers_model

HIDDEN_SIZE, LAYER_COUNT, PATCH_SIZE = 384, 12, 14
OUTPUT_LAYERS = (3, 6, 9, 12)
"""The layers, counted from 1, whose hidden states are concatenated into the output."""
STRIDE = 16
"""Input pixels per token. The backbone resizes its input by 14/16, so that every level's stride is a power of two."""
CHANNELS = HIDDEN_SIZE * len(OUTPUT_LAYERS)
SMOOTHING_SCALES_SHAPE = (LAYER_COUNT, 9 * HIDDEN_SIZE)
"""One scale per input channel of each layer's linear layers: query, key, value, output and the MLP's two."""


class SmoothQuantLinear(nn.Module):
    """Multiplies a linear layer's inputs by `inverse_scales`, (in_features,). Its weights must be divided by them.

    The output is then unchanged, but outlier channels no longer dominate the range of the int8 activations.
    """

    inverse_scales: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear
        self.register_buffer("inverse_scales", torch.ones(linear.in_features), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.linear(inputs * self.inverse_scales)


class LowRankAdapter(nn.Module):
    """A low-rank update to every linear layer of the backbone (LoRA; Hu et al., 2021).

    Each parameter stacks one factor of all `LAYER_COUNT` layers, as (LAYER_COUNT * rank, features).
    """

    SCALE = 0.1
    """Multiplies the update, so that the factors train at the decoders' learning rate."""
    LINEAR_SHAPES = (*[(HIDDEN_SIZE, HIDDEN_SIZE)] * 4, (4 * HIDDEN_SIZE, HIDDEN_SIZE), (HIDDEN_SIZE, 4 * HIDDEN_SIZE))
    """(out_features, in_features) of a layer's query, key, value, output and two MLP projections."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        row_count = LAYER_COUNT * rank
        self.down = nn.ParameterList(torch.randn(row_count, size) * (3 / size) ** 0.5 for _, size in self.LINEAR_SHAPES)
        self.up = nn.ParameterList(torch.zeros(row_count, size) for size, _ in self.LINEAR_SHAPES)

    def forward(self) -> list[Tensor]:
        """Return the (out_features, in_features) update of each linear layer, in the backbone's module order."""
        updates = [
            (self.SCALE * up).unflatten(0, (LAYER_COUNT, -1)).mT @ down.unflatten(0, (LAYER_COUNT, -1))
            for up, down in zip(self.up, self.down, strict=True)
        ]
        return [update for layer_updates in zip(*updates, strict=True) for update in layer_updates]


class Dinov2Backbone(nn.Module):
    """Maps (B, 3, H, W) normalized images to (B, CHANNELS, H / 16, W / 16) tokens."""

    def __init__(self, has_smoothing: bool = False) -> None:
        from transformers import Dinov2Config, Dinov2Model

        super().__init__()
        config = Dinov2Config(hidden_size=HIDDEN_SIZE, num_attention_heads=6, image_size=518, patch_size=PATCH_SIZE)
        self.model = load_transformers_model(Dinov2Model, config, WEIGHTS)
        self.requires_grad_(False).eval()
        if has_smoothing:
            for name, linear in self._get_linear_layers().items():
                self.set_submodule(name, SmoothQuantLinear(linear))

    def forward(self, image: Tensor) -> Tensor:
        row_count, column_count = image.shape[2] // STRIDE, image.shape[3] // STRIDE
        hidden_states = self.model.embeddings(resize_maps(image, (row_count * PATCH_SIZE, column_count * PATCH_SIZE)))
        patch_tokens = []
        for layer_index, layer in enumerate(self.model.encoder.layer, 1):
            hidden_states = layer(hidden_states)
            if layer_index in OUTPUT_LAYERS:
                patch_tokens.append(F.layer_norm(hidden_states[:, 1:], (HIDDEN_SIZE,)))
        return torch.cat(patch_tokens, 2).unflatten(1, (row_count, column_count)).permute(0, 3, 1, 2)

    def run_with_adapter(self, image: Tensor, adapter: LowRankAdapter | None) -> Tensor:
        """Run `forward` with the unmerged `adapter` applied, so that gradients reach it."""
        return torch.func.functional_call(self, self.compute_merged_tensors(adapter), image)

    def compute_merged_tensors(
        self, adapter: LowRankAdapter | None, smoothing_scales: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return by name the weights with `adapter` added and then smoothed, and the inverse `smoothing_scales`."""
        linear_layers = self._get_linear_layers()
        tensors: dict[str, Tensor] = {f"{name}.weight": linear.weight for name, linear in linear_layers.items()}
        if adapter:
            tensors = {name: weight + update for (name, weight), update in zip(tensors.items(), adapter(), strict=True)}
        if smoothing_scales is not None:
            layer_scales = smoothing_scales.flatten().split([linear.in_features for linear in linear_layers.values()])
            for index, name in enumerate(linear_layers):
                # Key and value have the query's input and so its scales. Sharing them quantizes that input only once.
                scales = layer_scales[index - index % 6 if index % 6 < 3 else index]
                tensors[f"{name}.weight"] = tensors[f"{name}.weight"] * scales
                tensors[f"{name.removesuffix('.linear')}.inverse_scales"] = 1 / scales
        return tensors

    def measure_smoothing_scales(self, image: Tensor) -> Tensor:
        """Calibrate SmoothQuant (α = 0.5) on (B, 3, H, W) normalized images. Returns SMOOTHING_SCALES_SHAPE scales."""
        input_maxima: dict[nn.Module, Tensor] = {}

        def record_input_maxima(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            input_maxima[module] = inputs[0].abs().amax((0, 1))

        linear_layers = self._get_linear_layers().values()
        hooks = [linear.register_forward_pre_hook(record_input_maxima) for linear in linear_layers]
        self(image)
        for hook in hooks:
            hook.remove()
        relative_maxima = [input_maxima[linear] / input_maxima[linear].median() for linear in linear_layers]
        return torch.cat(relative_maxima).clamp_min(0.3).sqrt().view(SMOOTHING_SCALES_SHAPE)

    def _get_linear_layers(self) -> dict[str, nn.Linear]:
        """Return the linear layers by name, in registration order, which is the order of the stored scales."""
        return {name: module for name, module in self.named_modules() if isinstance(module, nn.Linear)}
