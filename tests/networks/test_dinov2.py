"""DINOv2's low-rank adapter."""

import pytest
import torch

from figureground.models.configs.msaps import MsapsConfig
from figureground.networks.dinov2 import LAYER_COUNT, SMOOTHING_SCALES_SHAPE, Dinov2Backbone, LowRankAdapter


@pytest.fixture(scope="module")
def backbone():
    return Dinov2Backbone()


@pytest.fixture
def image():
    torch.manual_seed(0)
    return torch.randn(1, 3, 32, 32)


@torch.no_grad()
def test_new_adapter_leaves_tokens_unchanged(backbone, image):
    adapter = LowRankAdapter(2)
    assert [update.count_nonzero() for update in adapter()] == [0] * 6 * LAYER_COUNT
    torch.testing.assert_close(backbone.run_with_adapter(image, adapter), backbone(image), atol=1e-4, rtol=0)


@pytest.mark.parametrize("with_smoothing", [False, True])
@torch.no_grad()
def test_merged_adapter_equals_unmerged_adapter(backbone, image, with_smoothing):
    adapter, original = LowRankAdapter(2), backbone(image)
    for factor in adapter.up:
        factor.normal_(std=0.1)
    expected = backbone.run_with_adapter(image, adapter)
    scales = torch.rand(SMOOTHING_SCALES_SHAPE) + 0.5 if with_smoothing else None
    merged = Dinov2Backbone(has_smoothing=with_smoothing)
    actual = torch.func.functional_call(merged, merged.compute_merged_tensors(adapter, scales), image)
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)
    assert (expected - original).abs().mean() > 0.02
    assert torch.equal(backbone(image), original)


def test_gradients_reach_every_layer_of_adapter_but_not_backbone(backbone, image):
    adapter = LowRankAdapter(2)
    tokens = backbone.run_with_adapter(image, adapter)
    (tokens * torch.randn_like(tokens)).sum().backward()
    assert all(factor.grad.any(1).all() for factor in adapter.up)
    assert all(parameter.grad is None for parameter in backbone.parameters())


@pytest.mark.parametrize("fields", [{"adapter_rank": -1}, {"adapter_rank": 4, "encoder": "resnet18"}])
def test_config_rejects_invalid_adapter_rank(fields):
    with pytest.raises(ValueError, match=f"adapter_rank must be .* got {fields['adapter_rank']}"):
        MsapsConfig(**fields)
