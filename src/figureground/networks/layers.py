"""Layers and tensor functions that the networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def make_device_tensor(values: Sequence[float], device: torch.device) -> Tensor:
    """Create a vector on `device` without a host-to-device copy, which a CUDA graph cannot capture."""
    return torch.stack([torch.full((), value, device=device) for value in values])


def normalize_images(images: Tensor) -> Tensor:
    """Convert (B, H, W, 3) uint8 RGB to (B, 3, H, W) float32, normalized by ImageNet's mean and standard deviation."""
    mean, std = make_device_tensor(IMAGENET_MEAN + IMAGENET_STD, images.device).view(2, 3, 1, 1) * 255
    # Permute first: ONNX Runtime broadcasts slowly along a last axis of size 3.
    return (images.permute(0, 3, 1, 2).float() - mean) / std


def resize_maps(maps: Tensor, size: torch.Size | tuple[int, int]) -> Tensor:
    """Resize (B, C, H, W) `maps` bilinearly to the last two entries of `size`."""
    return maps if maps.shape[-2:] == size[-2:] else F.interpolate(maps, size[-2:], mode="bilinear")


def make_conv(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Conv2d:
    """Create a convolution with "same" padding."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)


def make_conv_bn_relu(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    """Create a convolution followed by batch normalization and ReLU.

    An even `kernel_size` with `stride` 2 centers each output on its 2x2 input cell, as bilinear upsampling assumes.
    """
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class TransformerLayer(nn.Module):
    """Self-attention and an MLP over a (B, width, h, w) feature map. A depthwise convolution encodes positions."""

    HEAD_WIDTH = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head_count = max(1, width // self.HEAD_WIDTH)
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, maps: Tensor) -> Tensor:
        tokens = (maps + self.local(maps)).flatten(2).transpose(1, 2)
        query, key, value = self.qkv(tokens).unflatten(2, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.merge(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(tokens)
        return tokens.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)
