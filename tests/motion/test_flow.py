"""Optical flow, camera motion compensation and cut detection, on images with known motion."""

import cv2
import numpy as np
import pytest

from figureground.motion.bidirectional import estimate_bidirectional_flow
from figureground.motion.camera import encode_flow_input, subtract_camera_motion
from figureground.motion.flow import estimate_dis_flow
from figureground.networks.raft import RaftFlowEstimator
from figureground.ops.resize import resize_flow
from figureground.ops.warp import get_pixel_grid, warp_backward


def make_texture(seed, size=160):
    coarse = np.random.default_rng(seed).integers(0, 255, (size // 8, size // 8, 3), np.uint8)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def test_dis_flow_is_x_right_y_down_and_warp_backward_inverts_it():
    first = make_texture(0)
    second = np.roll(first, (2, 5), (0, 1))
    flow = estimate_dis_flow(first, second)
    assert np.median(flow, (0, 1)) == pytest.approx((5, 2), abs=0.2)
    assert np.median(cv2.absdiff(warp_backward(second, flow), first)) <= 3


def test_resize_flow_rescales_vectors():
    assert resize_flow(np.ones((10, 20, 2), np.float32), 40, 5)[0, 0].tolist() == [2, 0.5]


def test_raft_accepts_any_input_size():
    raft = RaftFlowEstimator(pretrained=False)
    for height, width in ((64, 64), (16, 250)):
        image = cv2.resize(make_texture(0), (width, height))
        flow = raft(image, image)
        assert flow.shape == (height, width, 2)
        assert np.isfinite(flow).all()


def test_subtract_camera_motion_leaves_only_subject_motion():
    flow = 0.03 * (get_pixel_grid(160, 160) - 80) + np.float32([4, -1])
    flow[60:100, 60:100] += (3, 0)
    residual = subtract_camera_motion(flow)
    assert residual[80, 80] == pytest.approx((3, 0), abs=0.05)
    assert np.abs(residual[:50]).max() < 0.05


def test_encode_flow_input_does_not_amplify_noise():
    noise = np.random.default_rng(0).normal(0, 0.01, (160, 160, 2)).astype(np.float32)
    assert np.abs(encode_flow_input(noise, None, "residual")).max() < 0.2
    assert not encode_flow_input(None, np.zeros_like(noise), "residual").round(4).any()


def test_estimate_bidirectional_flow_returns_none_only_across_cuts():
    black = np.zeros((160, 160, 3), np.uint8)
    pan = estimate_bidirectional_flow(make_texture(0), np.roll(make_texture(0), 9, 1), estimate_dis_flow, 80)
    assert np.median(pan.forward.confidence) > 0.9
    assert estimate_bidirectional_flow(black, black, estimate_dis_flow, 80) is not None
    assert estimate_bidirectional_flow(make_texture(0), make_texture(1), estimate_dis_flow, 80) is None
    assert estimate_bidirectional_flow(black, make_texture(1), estimate_dis_flow, 80) is None
