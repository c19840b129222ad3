"""Losses on (B, 1, H, W) maps."""

import torch
from torch import Tensor
from torch.nn import functional as F

from figureground.networks.layers import resize_maps


def downsample_target(target: Tensor, prediction: Tensor) -> Tensor:
    """Average-pool `target` to the height and width of `prediction`."""
    if target.shape == prediction.shape:
        return target
    return F.adaptive_avg_pool2d(target, (prediction.shape[2], prediction.shape[3]))


def compute_bce_loss(logit: Tensor, target: Tensor) -> Tensor:
    """Return the mean binary cross-entropy, at the resolution of `logit`."""
    return F.binary_cross_entropy_with_logits(logit, downsample_target(target, logit))


def compute_soft_iou(probability: Tensor, target: Tensor, weight: Tensor | float = 1) -> Tensor:
    """Return the (B,) intersection over union of each pair of maps. It is 1 where both maps are empty."""
    intersection = (probability * target * weight).mean((1, 2, 3))
    epsilon = 1e-3
    return (intersection + epsilon) / (((probability + target) * weight).mean((1, 2, 3)) - intersection + epsilon)


def compute_structure_loss(logit: Tensor, target: Tensor) -> Tensor:
    """Return cross-entropy plus IoU loss, both weighted toward edges and thin parts (after Wei et al., F3Net, 2020)."""
    target = downsample_target(target, logit)
    local_mean = resize_maps(F.avg_pool2d(F.avg_pool2d(target, 4), 5, 1, 2, count_include_pad=False), target.shape)
    weight = 1 + 5 * (local_mean - target).abs()
    cross_entropy = F.binary_cross_entropy_with_logits(logit, target, weight) / weight.mean()
    return cross_entropy + 1 - compute_soft_iou(logit.sigmoid(), target, weight).mean()


def compute_ssim(first: Tensor, second: Tensor) -> Tensor:
    """Return the per-pixel structural similarity, with an 11-pixel Gaussian window of σ = 1.5."""
    taps = torch.exp(-(torch.arange(-5.0, 6.0, device=first.device) ** 2) / (2 * 1.5**2))
    window = (torch.outer(taps, taps) / taps.sum() ** 2).expand(5, 1, 11, 11)
    moments = torch.cat([first, second, first * first, second * second, first * second], 1)
    with torch.autocast(first.device.type, enabled=False):  # The variances suffer cancellation in half precision.
        x, y, xx, yy, xy = F.conv2d(moments.float(), window, padding=5, groups=5).split(1, 1)
    c1, c2 = 0.01**2, 0.03**2
    return (2 * x * y + c1) * (2 * (xy - x * y) + c2) / ((x * x + y * y + c1) * (xx - x * x + yy - y * y + c2))


def compute_depth_loss(logit: Tensor, target: Tensor) -> Tensor:
    """Return L1 + (1 - SSIM). `target` is normalized depth in [0, 1] with near = 1, and NaN where it is missing."""
    prediction, target = logit.sigmoid(), downsample_target(target, logit)
    target = torch.where(target.isnan(), prediction.detach(), target)
    return (prediction - target).abs().mean() + 1 - compute_ssim(prediction, target).mean()
