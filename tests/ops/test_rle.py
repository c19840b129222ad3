"""COCO run-length encoding."""

import numpy as np
from fakes import draw_scene_mask

from figureground.ops.rle import encode_rle


def test_encode_rle_matches_pycocotools():
    assert encode_rle(np.ones((2, 3), bool)) == {"size": [2, 3], "counts": "06"}
    assert encode_rle(np.zeros((40, 30), bool))["counts"] == "`U1"
    assert encode_rle(draw_scene_mask(0, 32, 24))["counts"] == "S3<<000009G000000d>"
