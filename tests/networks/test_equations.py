"""MS-APS's equations, against manually computed values."""

import math

import pytest
import torch
from torch import nn

from figureground.networks.msaps.fusion import Fpm, Isam, pool_pyramid
from figureground.networks.msaps.selector import compute_selector_target
from figureground.training import losses


def set_pointwise_weights(layer, matrix):
    """Set a 3x3 convolution, or the first layer of a block, to the 1x1 convolution with weights `matrix`."""
    conv = layer if isinstance(layer, nn.Conv2d) else layer[0]
    with torch.no_grad():
        conv.weight.zero_()[:, :, 1, 1] = torch.tensor(matrix)
        if conv.bias is not None:
            conv.bias.zero_()


def make_constant_map(value, size=12):
    return torch.full((1, 1, size, size), float(value))


def test_isam_follows_equations_1_to_3():
    isam = Isam(source_count=2, width=1).eval()
    set_pointwise_weights(isam.mix, [[1.0, 2.0]])  # 1·1 + 2·3 = 7
    set_pointwise_weights(isam.split, [[0.1], [-0.2]])  # f = 0.7 and -1.4
    set_pointwise_weights(isam.attend, [[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.5]])  # 1.4 and -0.7
    first, second = isam([make_constant_map(1), make_constant_map(3)])
    assert torch.allclose(first, make_constant_map(1 + 1 / (1 + math.exp(-1.4))), atol=1e-4)
    assert torch.allclose(second, make_constant_map(3 + 3 / (1 + math.exp(0.7))), atol=1e-4)


def test_pool_pyramid_averages_each_pool_size_and_globally():
    maps = make_constant_map(0)
    maps[0, 0, 0, 0] = 144
    assert pool_pyramid(maps)[0, 0, :, 0, 0].tolist() == pytest.approx([36, 9, 4, 1])
    assert pool_pyramid(maps)[0, 0, :, -1, -1].tolist() == pytest.approx([0, 0, 0, 1])


def test_fpm_subtracts_exclusive_from_common_features():
    fpm = Fpm(2, 1).eval()
    set_pointwise_weights(fpm.common, [[1.0, 1.0]])
    set_pointwise_weights(fpm.exclusive, [[4.0, 0.0]])
    assert torch.allclose(
        fpm(torch.cat([make_constant_map(2), make_constant_map(3)], 1)), make_constant_map(5 - 8), atol=1e-4
    )


@pytest.mark.parametrize(("static", "motion", "expected"), [(0.75, 0.5, 0), (0.5, 0.75, 1), (0.5, 0.5, 1)])
def test_selector_target_is_static_only_for_strictly_lower_error(static, motion, expected):
    assert compute_selector_target(
        make_constant_map(static), make_constant_map(motion), make_constant_map(1)
    ).tolist() == [expected]


def test_ssim_of_constant_maps_equals_luminance_term():
    expected = (2 * 0.2 * 0.6 + 1e-4) / (0.2**2 + 0.6**2 + 1e-4)
    assert losses.compute_ssim(make_constant_map(0.2), make_constant_map(0.6))[0, 0, 6, 6].item() == pytest.approx(
        expected, abs=1e-3
    )


def test_depth_loss_is_l1_plus_dissimilarity_and_ignores_nan():
    dissimilarity = 1 - losses.compute_ssim(make_constant_map(0.5), make_constant_map(0.8)).mean().item()
    assert losses.compute_depth_loss(make_constant_map(0), make_constant_map(0.8)).item() == pytest.approx(
        0.3 + dissimilarity
    )
    assert losses.compute_depth_loss(make_constant_map(0), make_constant_map(math.nan)).item() == pytest.approx(
        0, abs=1e-6
    )


def test_saliency_losses_match_closed_form_values():
    assert losses.compute_bce_loss(make_constant_map(0), make_constant_map(1)).item() == pytest.approx(math.log(2))
    assert losses.compute_structure_loss(make_constant_map(0, 32), make_constant_map(1, 32)).item() == pytest.approx(
        math.log(2) + 0.5, abs=1e-3
    )
