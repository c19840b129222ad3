"""Stage 3: automatic predictor selection."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from figureground.models.configs.msaps import PLAIN, MsapsConfig
from figureground.networks.encoders import create_timm_network
from figureground.networks.layers import make_conv_bn_relu, resize_maps


def compute_selector_target(static: Tensor, motion: Tensor, target: Tensor) -> Tensor:
    """Eq. 7. Maps (B, 1, H, W) probabilities to (B,): 0 if `static` has a strictly lower MAE than `motion`, else 1."""
    static_error, motion_error = ((maps - target).abs().mean((1, 2, 3)) for maps in (static, motion))
    return (static_error >= motion_error).float()


def compute_global_features(flow: Tensor, static: Tensor, motion: Tensor) -> Tensor:
    """Return (B, 10) log statistics of the (B, C, h, w) `flow` and two (B, 1, h, w) probability maps.

    The maps partition the frame into four regions: both, static only, motion only and neither. The statistics are the
    regions' areas and mean flow magnitudes, and each map's uncertainty. They compare distant pixels, which a small
    convolutional network would need far more videos to learn.
    """
    regions = torch.cat([a * b for a in (static, 1 - static) for b in (motion, 1 - motion)], 1)
    areas = regions.mean((2, 3))
    # Areas are relative to the union of the two maps, so that they do not depend on the subject's size.
    union_area = areas[:, :3].sum(1, keepdim=True) + 1e-5
    areas = areas + 0.01 * union_area
    speeds = (regions * flow.abs().mean(1, keepdim=True)).mean((2, 3)) / areas
    maps = torch.cat([static, motion], 1)
    uncertainties = ((maps * (1 - maps)).mean((2, 3)) + 0.002 * union_area) / (maps.mean((2, 3)) + 0.01 * union_area)
    return torch.cat([areas[:, :3] / union_area, union_area.clamp_min(0.01), speeds + 0.02, uncertainties], 1).log()


def compute_boundary_features(image: Tensor, flow: Tensor, static: Tensor, motion: Tensor) -> Tensor:
    """Return (B, 10) log statistics that distinguish a fragment of an object from a whole one.

    For each of the two maps: its mean image gradient and flow gradient along its boundary; the fraction of that
    boundary that runs through the other map's interior; its boundary length relative to its area; and its coverage of
    the frame's bottom row.
    """
    maps = torch.cat([static, motion], 1)
    boundaries = _compute_gradient_magnitude(maps)
    lengths = boundaries.mean((2, 3)) + 1e-4
    other_interiors = -F.max_pool2d(-maps.flip(1), 5, 1, 2)[..., 1:, 1:]
    gradients = [_compute_gradient_magnitude(source).mean(1, keepdim=True) for source in (image, flow)]
    boundary_means = [(boundaries * values).mean((2, 3)) / lengths for values in (*gradients, other_interiors)]
    relative_lengths = lengths / (maps.mean((2, 3)) + 1e-4).sqrt()
    return (torch.cat([*boundary_means, relative_lengths, maps[:, :, -1].mean(2)], 1) + 0.01).log()


def _compute_gradient_magnitude(maps: Tensor) -> Tensor:
    """Return the (B, C, h - 1, w - 1) L1 norm of the backward differences of (B, C, h, w) `maps`."""
    return (maps[..., 1:, 1:] - maps[..., :-1, 1:]).abs() + (maps[..., 1:, 1:] - maps[..., 1:, :-1]).abs()


class Selector(nn.Module):
    """A binary classifier over the sum of two stems. A positive logit selects the motion predictor."""

    def __init__(self, config: MsapsConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.input_size = (config.flow_size, config.flow_size)
        self.global_head: nn.Module | None = None
        self.boundary_features = config.boundary_features
        if config.selector == PLAIN:
            feature_count, hidden_size = (20, 64) if config.boundary_features else (10, 32)
            self.global_head = nn.Sequential(
                nn.BatchNorm1d(feature_count),
                nn.Linear(feature_count, hidden_size),
                nn.ReLU(),
                nn.Linear(hidden_size, 1),
            )
            width, kernel_size = 16, 4
            layers = [
                make_conv_bn_relu(16, 16, 2, 2),
                make_conv_bn_relu(16, 32, 3, 2),
                make_conv_bn_relu(32, 32, 3, 2),
                make_conv_bn_relu(32, 32, 3, 2),
            ]
            self.body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 1))
        else:
            # ResNet's max-pool is kept, so the stems have a total stride of 4. The authors' code has stride 1.
            width, kernel_size = 64, 7
            resnet = create_timm_network(config.selector, pretrained, num_classes=1)
            self.body = nn.Sequential(*list(resnet.children())[3:])
        self.static_stem = make_conv_bn_relu(4, width, kernel_size, 2)
        self.motion_stem = make_conv_bn_relu(4 + config.flow_channels, width, kernel_size, 2)
        for stem in (self.static_stem, self.motion_stem):
            nn.init.kaiming_normal_(stem.get_parameter("0.weight"), nonlinearity="relu")

    def forward(self, image: Tensor, flow: Tensor, static: Tensor, motion: Tensor) -> Tensor:
        """Return the score's logit, (B,). `static` and `motion` are (B, 1, h, w) probabilities."""
        image, static, motion = (resize_maps(maps, self.input_size) for maps in (image, static, motion))
        static_features = self.static_stem(torch.cat([image, static], 1))
        motion_features = self.motion_stem(torch.cat([image, flow, motion], 1))
        logit = self.body(static_features + motion_features)
        if self.global_head:
            features = [compute_global_features(flow, static, motion)]
            if self.boundary_features:
                features.append(compute_boundary_features(image, flow, static, motion))
            logit = logit + self.global_head(torch.cat(features, 1))
        return logit[:, 0]
