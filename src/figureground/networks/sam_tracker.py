"""SAM 2.1 tiny's video model as four graphs of fixed shapes: image encoder, decoder, memory encoder and attention.

transformers' modules hold the weights. The forward passes are rearranged to need fewer operations, and give the same
values. Feature maps are (B, h, w, C).
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.sam import MEMORY_SLOT_COUNT, POINTER_SLOT_COUNT, PROMPT_SLOT_COUNT, PointLabel
from figureground.models.graph_specs.sam import SAM_WEIGHTS
from figureground.networks.graph import Graph
from figureground.networks.layers import normalize_images
from figureground.networks.weights import load_transformers_model

WIDTH, MEMORY_WIDTH = 256, 64
MAX_POINTER_AGE = 15
"""SAM divides a pointer's age by this number before it encodes it."""


class _SamModule(nn.Module):
    def __init__(self, input_size: int) -> None:
        from transformers import Sam2VideoConfig, Sam2VideoModel

        super().__init__()
        self.grid_size = input_size // 16
        self.backbone = load_transformers_model(Sam2VideoModel, Sam2VideoConfig(), SAM_WEIGHTS)


class _ImageEncoder(_SamModule):
    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hiera, decoder = self.backbone.vision_encoder.backbone, self.backbone.mask_decoder
        maps = hiera.patch_embed.projection(normalize_images(image))
        tile_count = maps.shape[-1] // hiera.pos_embed_window.shape[-1]
        position = F.interpolate(hiera.pos_embed, maps.shape[-2:], mode="bicubic")
        maps = (maps + (position + hiera.pos_embed_window.repeat(1, 1, tile_count, tile_count))).permute(0, 2, 3, 1)
        stages = []
        for index, block in enumerate(hiera.blocks):
            maps = _run_hiera_block(block, maps)
            if index in hiera.stage_ends:
                stages.append(maps)
        lateral_4, lateral_8, lateral_16, lateral_32 = self.backbone.vision_encoder.neck.convs[::-1]
        coarse = _apply_pointwise(lateral_32, stages[3]).repeat_interleave(2, 1).repeat_interleave(2, 2)
        return (
            _apply_pointwise(lateral_16, stages[2]) + coarse,
            _apply_two_pointwise(lateral_8, decoder.conv_s1, stages[1]).permute(0, 3, 1, 2),
            _apply_two_pointwise(lateral_4, decoder.conv_s0, stages[0]).permute(0, 3, 1, 2),
        )


def _run_hiera_block(block: Any, maps: Tensor) -> Tensor:
    normalized, attention, size = block.layer_norm1(maps), block.attn, maps.shape[1]
    window_size, stride = block.window_size or size, 2 if block.query_stride else 1
    qkv = attention.qkv(normalized)
    if padding := -size % window_size:
        # Hiera pads with zeros before the projection, which maps them to its bias.
        is_padding = F.pad(torch.zeros_like(maps[:1, :, :, :1]), (0, 0, 0, padding, 0, padding), value=1)
        qkv = F.pad(qkv, (0, 0, 0, padding, 0, padding)) + is_padding * attention.qkv.bias
    query, key, value = qkv.chunk(3, -1)
    if stride > 1:
        maps, query = _apply_max_pool(block.proj(normalized)), _apply_max_pool(query)
    window_count, head_count = qkv.shape[1] // window_size, attention.num_attention_heads

    def split_windows(tensor: Tensor) -> Tensor:
        length = tensor.shape[1] // window_count
        tensor = tensor.reshape(-1, length, window_count, length, head_count, tensor.shape[-1] // head_count)
        return tensor.permute(0, 2, 4, 1, 3, 5).reshape(-1, length * length, tensor.shape[-1])

    weights = (split_windows(query * attention.scale) @ split_windows(key).transpose(1, 2)).softmax(-1)
    length, output_size = window_size // stride, size // stride
    output = (weights @ split_windows(value)).reshape(-1, window_count, head_count, length, length, 96)
    output = output.permute(0, 3, 1, 4, 2, 5).reshape(query.shape)
    maps = maps + attention.proj(output[:, :output_size, :output_size])
    return maps + block.mlp(block.layer_norm2(maps))


def _apply_max_pool(maps: Tensor) -> Tensor:
    rows = torch.maximum(maps[:, 0::2], maps[:, 1::2])
    return torch.maximum(rows[:, :, 0::2], rows[:, :, 1::2])


def _apply_pointwise(convolution: Any, maps: Tensor) -> Tensor:
    return convolution(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _apply_two_pointwise(first: Any, second: Any, maps: Tensor) -> Tensor:
    """Apply two 1x1 convolutions as one. The product of their weights is a constant, which a runtime folds."""
    weight = second(first.weight.permute(2, 0, 1, 3))[0, :, :, 0] - second.bias[:, None]
    return maps @ weight.T + second(first.bias[None, :, None, None]).flatten()


class _MaskDecoder(_SamModule):
    def forward(
        self,
        embedding: Tensor,
        skip_8: Tensor,
        skip_4: Tensor,
        points: Tensor,
        labels: Tensor,
        mask_logit: Tensor,
        has_mask: Tensor,
        has_memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        prompt_encoder, decoder = self.backbone.prompt_encoder, self.backbone.mask_decoder
        has_mask, has_memory = has_mask[:, None, None], has_memory[:, None, None]
        keys = (
            embedding.flatten(1, 2)
            + has_mask * prompt_encoder.mask_embed(mask_logit[:, None]).flatten(2).transpose(1, 2)
            + (
                (1 - has_mask) * prompt_encoder.no_mask_embed.weight
                + (1 - has_memory) * self.backbone.no_memory_embedding
            )
        )
        centers = (torch.arange(self.grid_size, device=keys.device) + 0.5) / self.grid_size
        key_positions = self._encode_positions(torch.cartesian_prod(centers, centers).flip(1))
        label_embeddings = torch.cat([prompt_encoder.point_embed.weight, prompt_encoder.not_a_point_embed.weight])
        prompt_tokens = label_embeddings[labels.clamp(max=int(PointLabel.PADDING))]
        prompt_tokens = prompt_tokens + (labels < int(PointLabel.PADDING))[..., None] * self._encode_positions(points)
        output_tokens = torch.cat(
            [decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight]
        )
        tokens = torch.cat([output_tokens.expand(len(keys), -1, -1), prompt_tokens], 1)
        bias = F.pad(-1e4 * (labels == int(PointLabel.UNUSED)), (len(output_tokens), 0))[:, None, None]
        tokens, keys = _run_two_way_transformer(decoder.transformer, tokens, bias, keys, key_positions)

        maps = decoder.upscale_conv1(keys.transpose(1, 2).unflatten(2, (self.grid_size, self.grid_size))) + skip_8
        maps = F.gelu(decoder.upscale_conv2(F.gelu(decoder.upscale_layer_norm(maps))) + skip_4)
        mask_tokens = tokens[:, 2 : len(output_tokens)]
        kernels = [mlp(mask_tokens[:, index]) for index, mlp in enumerate(decoder.output_hypernetworks_mlps)]
        return (
            (torch.stack(kernels, 1) @ maps.flatten(2)).unflatten(2, maps.shape[2:]),
            decoder.iou_prediction_head(tokens[:, 1]),
            decoder.pred_obj_score_head(tokens[:, 0])[:, 0],
            self.backbone.object_pointer_proj(mask_tokens),
        )

    def _encode_positions(self, points: Tensor) -> Tensor:
        frequencies = self.backbone.shared_image_embedding.positional_embedding
        x, y = (2 * math.pi * (2 * points - 1)).chunk(2, -1)
        angles = x * frequencies[0] + y * frequencies[1]
        return torch.cat([angles.sin(), angles.cos()], -1)


def _run_two_way_transformer(
    transformer: Any, tokens: Tensor, token_bias: Tensor, keys: Tensor, key_positions: Tensor
) -> tuple[Tensor, Tensor]:
    positions = tokens
    for index, layer in enumerate(transformer.layers):
        query = tokens + positions if index else tokens
        update = _apply_attention(layer.self_attn, query, query, tokens, token_bias)
        tokens, positioned_keys = layer.layer_norm1(tokens + update if index else update), keys + key_positions
        update = _apply_attention(layer.cross_attn_token_to_image, tokens + positions, positioned_keys, keys)
        tokens = layer.layer_norm2(tokens + update)
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        update = _apply_attention(
            layer.cross_attn_image_to_token, positioned_keys, tokens + positions, tokens, token_bias
        )
        keys = layer.layer_norm4(keys + update)
    update = _apply_attention(transformer.final_attn_token_to_image, tokens + positions, keys + key_positions, keys)
    return transformer.layer_norm_final_attn(tokens + update), keys


def _apply_attention(attention: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    query, key, value = (
        tensor.unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)
        for tensor in (attention.q_proj(query), attention.k_proj(key), attention.v_proj(value))
    )
    scores = (query * attention.scaling) @ key.transpose(2, 3)
    weights = (scores if bias is None else scores + bias).softmax(-1)
    return attention.o_proj((weights @ value).transpose(1, 2).flatten(2))


class _MemoryEncoder(_SamModule):
    def forward(self, embedding: Tensor, probability: Tensor) -> tuple[Tensor]:
        encoder = self.backbone.memory_encoder
        maps = encoder.feature_projection(embedding.permute(0, 3, 1, 2))
        maps = encoder.memory_fuser(maps + encoder.mask_downsampler(20 * probability[:, None] - 10))
        return (encoder.projection(maps).flatten(2).transpose(1, 2),)


class _MemoryAttention(_SamModule):
    def forward(
        self, embedding: Tensor, memories: Tensor, memory_ages: Tensor, pointers: Tensor, pointer_ages: Tensor
    ) -> tuple[Tensor]:
        model, grid_size, device = self.backbone, self.grid_size, embedding.device
        # Age 0, the prompted frame, has the last temporal encoding.
        temporal_encodings = model.memory_temporal_positional_encoding[:, 0].roll(1, 0)[memory_ages]
        memory_keys = memories + _encode_grid(grid_size, MEMORY_WIDTH, device) + temporal_encodings
        angles = pointer_ages[..., None] / MAX_POINTER_AGE * _get_frequencies(WIDTH // 4, device).repeat_interleave(2)
        age_encodings = model.temporal_positional_encoding_projection_layer(torch.cat([angles.sin(), angles.cos()], -1))
        pointers = pointers.unflatten(2, (-1, MEMORY_WIDTH))
        pointer_keys = (pointers + age_encodings[:, :, None]).flatten(1, 2)
        values = torch.cat([memories.flatten(1, 2), pointers.flatten(1, 2)], 1)

        indices = torch.arange(grid_size, device=device)
        angles = (torch.cartesian_prod(indices, indices).flip(1)[..., None] * _get_frequencies(64, device)).flatten(1)
        cos, sin = angles.cos(), angles.sin()

        def rotate_pairs(tensor: Tensor) -> Tensor:
            real, imaginary = _deinterleave(tensor).chunk(2, -1)
            return torch.cat([real * cos - imaginary * sin, imaginary * cos + real * sin], -1)

        tokens = embedding.flatten(1, 2) + 0.1 * _encode_grid(grid_size, WIDTH, device)
        for layer in model.memory_attention.layers:
            attention, normalized = layer.self_attn, layer.layer_norm1(tokens)
            query, key = rotate_pairs(attention.q_proj(normalized)), rotate_pairs(attention.k_proj(normalized))
            weights = ((query * attention.scaling) @ key.transpose(1, 2)).softmax(-1)
            tokens = tokens + attention.o_proj(weights @ attention.v_proj(normalized))

            attention = layer.cross_attn_image
            query = rotate_pairs(attention.q_proj(layer.layer_norm2(tokens)))
            spatial_keys = rotate_pairs(attention.k_proj(memory_keys)).flatten(1, 2)
            key = torch.cat([spatial_keys, _deinterleave(attention.k_proj(pointer_keys))], 1)
            weights = ((query * attention.scaling) @ key.transpose(1, 2)).softmax(-1)
            # The weights sum to 1, so the value projection can follow the sum, which is 4 times narrower before it.
            tokens = tokens + attention.o_proj(attention.v_proj(weights @ values))
            tokens = tokens + layer.linear2(layer.linear1(layer.layer_norm3(tokens)).relu())
        return (model.memory_attention.layer_norm(tokens).reshape(embedding.shape),)


def _deinterleave(tensor: Tensor) -> Tensor:
    """Put the even channels before the odd ones."""
    return tensor.reshape(-1, tensor.shape[-1] // 2, 2).transpose(1, 2).reshape(tensor.shape)


def _get_frequencies(count: int, device: torch.device) -> Tensor:
    return torch.exp(torch.arange(count, device=device) * (-math.log(10000) / count))


def _encode_grid(grid_size: int, width: int, device: torch.device) -> Tensor:
    """Return the (grid_size**2, width) sinusoidal position encoding."""
    coordinates = torch.arange(1, grid_size + 1, device=device) * (2 * math.pi / grid_size)
    angles = torch.cartesian_prod(coordinates, coordinates)[..., None] * _get_frequencies(width // 4, device)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def build_tracker_graph(_checkpoint: Checkpoint, graph_name: str, input_size: int) -> Graph:
    """Build "sam-encoder", "sam-decoder", "sam-memory" or "sam-attention"."""
    grid_size = input_size // 16
    embedding = torch.zeros(1, grid_size, grid_size, WIDTH)
    if graph_name == "sam-encoder":
        inputs = {"picture": torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8)}
        return Graph(_ImageEncoder(input_size), inputs, ("embedding", "skip_8", "skip_4"), "backbone")
    if graph_name == "sam-decoder":
        inputs = {
            "embedding": embedding,
            "skip_8": torch.zeros(1, 64, 2 * grid_size, 2 * grid_size),
            "skip_4": torch.zeros(1, 32, 4 * grid_size, 4 * grid_size),
            "points": torch.zeros(1, PROMPT_SLOT_COUNT + 2, 2),
            "labels": torch.zeros(1, PROMPT_SLOT_COUNT + 2, dtype=torch.int64),
            "mask_logit": torch.zeros(1, 4 * grid_size, 4 * grid_size),
            "has_mask": torch.zeros(1),
            "has_memory": torch.zeros(1),
        }
        return Graph(_MaskDecoder(input_size), inputs, ("logits", "ious", "presence", "pointers"))
    if graph_name == "sam-memory":
        inputs = {"embedding": embedding, "probability": torch.zeros(1, input_size, input_size)}
        return Graph(_MemoryEncoder(input_size), inputs, ("memory",), "backbone")
    inputs = {
        "embedding": embedding,
        "memories": torch.zeros(1, MEMORY_SLOT_COUNT, grid_size**2, MEMORY_WIDTH),
        "memory_ages": torch.zeros(1, MEMORY_SLOT_COUNT, dtype=torch.int64),
        "pointers": torch.zeros(1, POINTER_SLOT_COUNT, WIDTH),
        "pointer_ages": torch.zeros(1, POINTER_SLOT_COUNT),
    }
    return Graph(_MemoryAttention(input_size), inputs, ("conditioned",), "backbone")
