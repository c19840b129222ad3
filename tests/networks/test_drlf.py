"""DRLF's topology: the dependencies of each output on the inputs and the streams."""

from dataclasses import replace

import pytest
import torch

from figureground.models.configs.drlf import PRESETS, DrlfConfig
from figureground.networks.drlf.network import Drlf
from figureground.networks.drlf.recombination import compute_depth_affinity, recombine_channels
from figureground.networks.layers import normalize_images

TINY_CONFIG = DrlfConfig(size=32, channels=(8,) * 5, widths=(8,) * 4, prior=False, passes=1)
# The rows of the paper's Tables II and III.
ABLATION_STREAM_SPECS = [
    *("RGB", "D", "RGBD", "DGB", "RDB", "RGD"),
    *("RGB+D", "DGB+RDB", "RDB+RGD", "RGD+DGB"),
    *("RGB+D+D", "RGB+RGB+D", "GB+RB+RG", "RGB+RGB+RGB", "DGB+RDB+RGD", "RD+GD+BD", "YUD+YDV+DUV"),
]


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8), torch.rand(2, 1, 32, 32), torch.randn(2, 1, 32, 32)


def find_dependencies(output, sources):
    """Return the keys of the tensors in `sources` with respect to which `output` has a non-zero gradient."""
    gradients = torch.autograd.grad(output.sum(), list(sources.values()), retain_graph=True, allow_unused=True)
    return {key for key, grad in zip(sources, gradients, strict=True) if grad is not None and grad.any()}


def run_fusion(fusion):
    """Run `StreamFusion` alone on independent random tensors for each stream's A_1 to A_4."""
    torch.manual_seed(0)
    features = {
        f"{stream}.A{level + 1}": torch.randn(2, 8, 2 << level, 2 << level, requires_grad=True)
        for stream in TINY_CONFIG.streams
        for level in range(4)
    }
    network = Drlf(replace(TINY_CONFIG, fusion=fusion)).eval()
    stream_features = [[features[f"{stream}.A{i}"] for i in (1, 2, 3, 4)] for stream in TINY_CONFIG.streams]
    correction, route_logits = network.fusion(stream_features)
    return features, correction.shift, route_logits


def test_recombine_channels_replaces_one_color_channel_per_stream(inputs):
    rgb, depth = normalize_images(inputs[0]), 4 * inputs[1][:, 0] - 2
    for replaced_channel, planes in enumerate(recombine_channels(TINY_CONFIG, *inputs)):
        for channel in range(3):
            assert torch.equal(planes[:, channel], depth if channel == replaced_channel else rgb[:, channel])


def test_stream_fuses_one_more_encoder_level_per_output(inputs):
    stream = Drlf(TINY_CONFIG).eval().streams[0]
    levels = {f"C{i + 1}": torch.randn(2, 8, 32 >> i, 32 >> i, requires_grad=True) for i in range(5)}
    stream.encoder.forward = lambda _: list(levels.values())
    for i, feature in enumerate(stream(None)[0], 1):
        assert find_dependencies(feature, levels) == {f"C{level}" for level in range(5 - i, 6)}
        assert feature.shape[-1] == levels[f"C{5 - i}"].shape[-1]


def test_streams_have_independent_parameters(inputs):
    network = Drlf(TINY_CONFIG).eval()
    stems = {index: next(stream.parameters()) for index, stream in enumerate(network.streams)}
    for index, logits in enumerate(network.run_pass(*inputs).stream_logits):
        assert [find_dependencies(logit, stems) for logit in logits] == [{index}] * 4


def test_fusion_d_alternates_between_two_streams():
    features, logit, route_logits = run_fusion("D")
    for (own_stream, other_stream), logits in zip(
        [("DGB", "RGD"), ("RDB", "DGB"), ("RGD", "RDB")], route_logits, strict=True
    ):
        order = [f"{own_stream}.A1", f"{other_stream}.A2", f"{own_stream}.A3", f"{other_stream}.A4"]
        assert [find_dependencies(logit, features) for logit in logits] == [set(order[:count]) for count in (2, 3, 4)]
    assert find_dependencies(logit, features) == set(features)  # The paper's 12 short connections.


def test_concatenation_fusion_combines_streams_only_in_the_merge():
    features, logit, route_logits = run_fusion("concatenation")
    for stream, logits in zip(TINY_CONFIG.streams, route_logits, strict=True):
        assert find_dependencies(logits[-1], features) == {f"{stream}.A{i}" for i in (1, 2, 3, 4)}
    assert find_dependencies(logit, features) == set(features)


def test_fusion_a_reads_only_the_finest_level():
    features, logit, _ = run_fusion("A")
    assert find_dependencies(logit, features) == {"DGB.A4", "RDB.A4", "RGD.A4"}


def test_fusion_b_pairs_features_of_the_same_level():
    features, logit, route_logits = run_fusion("B")
    assert [find_dependencies(logits[0], features) for logits in route_logits[:4]] == [
        {f"DGB.A{i}", f"RGD.A{i}"} for i in (1, 2, 3, 4)
    ]
    assert find_dependencies(logit, features) == set(features)


def test_fusion_c_has_every_route_of_every_stream_pair():
    features, _, route_logits = run_fusion("C")
    routes = {frozenset(find_dependencies(logits[-1], features)) for logits in route_logits}
    assert len(routes) == 3 * 14
    assert all(len(route) == 4 and len({name[:3] for name in route}) == 2 for route in routes)


@pytest.mark.parametrize("stream_spec", ABLATION_STREAM_SPECS)
def test_output_depends_only_on_configured_planes(stream_spec, inputs):
    streams = tuple(stream_spec.split("+"))
    network = Drlf(replace(TINY_CONFIG, streams=streams, fusion="D" if len(streams) == 3 else "concatenation")).eval()
    planes = dict(zip("RGB", (plane.float().requires_grad_() for plane in inputs[0].unbind(3)), strict=True))
    planes["D"] = inputs[1].requires_grad_()
    correction = network(torch.stack([planes[letter] for letter in "RGB"], 3), planes["D"], inputs[2])
    assert find_dependencies(correction.shift, planes) == set(stream_spec.replace("Y", "RGB")) & set("RGBD")


def test_second_pass_reads_first_pass_output_as_depth(inputs):
    image, _, prior = inputs
    network = Drlf(replace(TINY_CONFIG, passes=2)).eval()
    first = network.run_pass(*inputs).correction.correct_logit(prior)
    second = network.run_pass(image, first.sigmoid(), prior).correction.correct_logit(prior)
    assert torch.allclose(network(*inputs).correct_logit(prior), second)
    assert not torch.allclose(first, second)


def test_pass_weights_scale_each_correction(inputs):
    image, _, prior = inputs
    network = Drlf(replace(TINY_CONFIG, prior=True, passes=2, pass_weights=(0.7, 0.35))).eval()
    torch.nn.init.normal_(network.fusion.merge.weight[1:], std=0.3)
    first = network.run_pass(*inputs).correction.correct_logit(prior)
    second = network.run_pass(image, first.sigmoid(), first).correction.correct_logit(first)
    expected = prior + 0.7 * (first - prior) + 0.35 * (second - first)
    assert torch.allclose(network(*inputs).correct_logit(prior), expected, atol=1e-4)
    assert not torch.allclose(expected, second, atol=0.01)


@pytest.mark.parametrize("encoder, width", [("mobilenetv2_050", 160), ("mobilenetv4_conv_small", 128)])
def test_stream_accepts_mobilenet_encoder(inputs, encoder, width):
    network = Drlf(replace(TINY_CONFIG, encoder=encoder)).eval()
    assert network.streams[0].encoder.channels[-1] == width
    assert network(*inputs).shift.shape == (2, 1, 16, 16)


def test_untrained_network_returns_prior(inputs):
    network = Drlf(replace(TINY_CONFIG, prior=True, passes=2)).eval()
    assert torch.equal(network(*inputs).correct_logit(inputs[2]), inputs[2])


def test_color_stream_with_prior_is_independent_of_depth(inputs):
    network, depth = (
        Drlf(replace(TINY_CONFIG, prior=True, streams=("RGB", "D"))).eval(),
        {"D": inputs[1].requires_grad_()},
    )
    assert [find_dependencies(logits[-1], depth) for logits in network.run_pass(*inputs).stream_logits] == [
        set(),
        {"D"},
    ]


def test_compute_depth_affinity_is_positive_at_foreground_depth():
    depth, probability = torch.zeros(2, 1, 1, 8, 8)
    depth[..., :2, :], probability[..., :2, :6] = 1, 1
    affinity = compute_depth_affinity(depth, probability)[0, 0]
    assert affinity[0, 7] > 0.8 and affinity[7, 7] < -0.8
    assert compute_depth_affinity(depth, torch.zeros_like(probability)).abs().max() < 1e-3


def test_replace_depth_with_color_restores_color_channels():
    assert TINY_CONFIG.replace_depth_with_color().streams == ("RGB",) * 3
    assert replace(TINY_CONFIG, streams=("YUD", "DUV", "RGBD")).replace_depth_with_color().streams == (
        "YUV",
        "YUV",
        "RGBG",
    )


def test_paper_preset_has_expected_shapes_and_parameter_count():
    with torch.device("meta"):
        network = Drlf(PRESETS["drlf-paper"])
        features, _ = network.streams[0](torch.zeros(2, 3, 224, 224))
    assert [tuple(feature.shape[1:3]) for feature in features] == [(256, 28), (128, 56), (64, 112), (64, 224)]
    assert sum(weight.numel() for weight in network.parameters()) == 69_935_257


@pytest.mark.parametrize(
    "overrides", [{"streams": ("RGX",)}, {"streams": ("RGB",)}, {"streams": ()}, {"size": 50}, {"passes": 3}]
)
def test_config_rejects_invalid_values(overrides):
    with pytest.raises(ValueError, match="must be"):
        DrlfConfig(**overrides)
