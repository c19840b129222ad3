"""Color coding of optical flow."""

import numpy as np
from media.files import compute_max_difference

from figureground.motion.visualization import visualize_flow


def test_visualize_flow_matches_middlebury_color_wheel():
    flow = np.array([[(0, 0), (8, 0), (4, 0), (0, 8), (-8, 0), (0, -8)]], np.float32)
    expected = [(255, 255, 255), (255, 0, 0), (255, 128, 128), (255, 229, 0), (0, 209, 255), (88, 0, 255)]
    assert compute_max_difference(visualize_flow(flow)[0], expected) <= 2


def test_visualize_flow_renders_small_noise_as_white():
    assert visualize_flow(np.random.default_rng(0).normal(0, 0.02, (32, 32, 2)).astype(np.float32)).min() > 240
