"""MS-APS's topology: the dependencies of each stage on its sources and parameters."""

from dataclasses import replace

import pytest
import torch

from figureground.models.configs.msaps import PRESETS, STAGE_1_SOURCES
from figureground.networks import dinov2
from figureground.networks.msaps.network import Msaps
from figureground.networks.msaps.selector import compute_boundary_features

BASE_CONFIG = replace(PRESETS["base"], flow_size=32)


def run_static_stage(config, input_size=64):
    torch.manual_seed(0)
    network = Msaps(config).eval()
    image = torch.randn(1, 3, input_size, input_size)
    tokens = (
        torch.randn(1, dinov2.CHANNELS, input_size // 16, input_size // 16)
        if config.encoder == BASE_CONFIG.encoder
        else None
    )
    flow = torch.randn(1, config.flow_channels, config.flow_size, config.flow_size, requires_grad=True)
    return network, image, flow, network.run_static_stage(image, tokens)


def find_motion_dependencies(config):
    network, _, flow, output = run_static_stage(config)
    features = {
        name: [feature.detach().requires_grad_() for feature in output.features[name]] for name in STAGE_1_SOURCES
    }
    static = output.static.detach().requires_grad_()
    network.motion(features, static, flow).square().sum().backward()
    inputs = {**features, "flow": [flow], "static logit": [static]}
    return {
        name
        for name, tensors in inputs.items()
        if all(tensor.grad is not None and tensor.grad.any() for tensor in tensors)
    }


def test_base_preset_uses_all_sources_at_every_fused_level():
    assert find_motion_dependencies(BASE_CONFIG) == {"rgb", "depth", "flow", "saliency", "static logit"}


@pytest.mark.parametrize("sources", [("rgb",), ("rgb", "flow"), ("depth", "flow")])
def test_motion_network_depends_only_on_configured_sources(sources):
    assert find_motion_dependencies(replace(BASE_CONFIG, sources=sources, isam=False, fpm=False)) == set(sources)


def test_every_parameter_of_stages_2_and_3_receives_a_gradient():
    network, image, flow, output = run_static_stage(BASE_CONFIG)
    motion = network.motion(output.features, output.static, flow)
    network.selector(image, flow, output.static.sigmoid(), motion.sigmoid()).sum().backward()
    unused_parameters = [
        name for name, weight in network.named_parameters() if weight.grad is None and "static." not in name
    ]
    assert unused_parameters == []


def test_paper_preset_has_resnet101_encoders_and_five_fused_levels():
    with torch.no_grad():
        network, image, flow, output = run_static_stage(replace(PRESETS["msaps-paper"], flow_size=64))
        motion = network.motion(output.features, output.static, flow)
        score = network.selector(image, flow, output.static.sigmoid(), motion.sigmoid())
    for encoder in (network.static.encoder, network.motion.flow_encoder):
        assert sum(weight.numel() for weight in encoder.parameters()) == 42_500_160
    assert len(network.motion.levels) == 5
    assert (motion.shape, output.depth.shape, score.shape) == ((1, 1, 32, 32), (1, 1, 32, 32), (1,))


def test_smoothing_preserves_backbone_output():
    image = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    backbone, smoothed = dinov2.Dinov2Backbone(), dinov2.Dinov2Backbone(has_smoothing=True)
    tensors = smoothed.compute_merged_tensors(None, backbone.measure_smoothing_scales(image))
    assert torch.allclose(torch.func.functional_call(smoothed, tensors, image), backbone(image), atol=1e-3)


def test_boundary_features_distinguish_fragment_from_whole_object():
    whole, fragment = torch.zeros(2, 1, 1, 32, 32)
    whole[..., 8:, 4:28], fragment[..., 14:22, 12:20] = 1, 1
    features = compute_boundary_features(whole.expand(-1, 3, -1, -1), fragment.expand(-1, 6, -1, -1), whole, fragment)
    image_gradient, flow_gradient, interior_fraction, _, bottom_coverage = (features.exp() - 0.01).view(5, 2).tolist()
    assert image_gradient == pytest.approx([1, 0], abs=0.07)
    assert flow_gradient == pytest.approx([0, 1], abs=0.07)
    assert interior_fraction == pytest.approx([0, 1], abs=0.01)
    assert bottom_coverage == pytest.approx([0.75, 0], abs=1e-4)


@pytest.mark.parametrize(("static", "motion"), [(0.0, 0.0), (0.0, 1.0), (1.0, 1.0)])
def test_boundary_features_are_finite_for_empty_and_full_maps(static, motion):
    maps = (torch.full((1, 1, 16, 16), value) for value in (static, motion))
    features = compute_boundary_features(torch.ones(1, 3, 16, 16), torch.zeros(1, 6, 16, 16), *maps)
    torch.testing.assert_close(features.exp() - 0.01, torch.tensor([[0] * 8 + [static, motion]]), atol=0.02, rtol=0)
