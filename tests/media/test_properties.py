"""Seeded sweeps over sizes, frame counts and pixel formats."""

import cv2
import numpy as np
import pytest
from media.files import decode_with_opencv, read_directory_pixels, write_video

PIXEL_FORMATS = ["yuv420p", "yuv422p", "yuv444p", "yuv440p", "yuv420p10le", "yuv444p12le", "yuva420p"]
PIXEL_FORMATS += ["gray", "gray16le", "ya8", "bgr0", "bgra", "gbrp10le", "rgba64le"]


def sample_size(rng):
    """Return (height, width), log-uniform from 1 to about 245 pixels."""
    return tuple(int(size) for size in np.exp(rng.uniform(0, 5.5, 2)))


@pytest.mark.parametrize("seed", range(3 * len(PIXEL_FORMATS)))
def test_video_yields_one_finite_matte_per_frame_at_display_size(model, seed):
    rng = np.random.default_rng(seed)
    (height, width), quarter_turns = (size + 3 for size in sample_size(rng)), int(rng.integers(4))
    levels = rng.integers(0, 256, rng.integers(1, 9))
    write_video(
        "in.mkv",
        [np.full((height, width, 3), level, np.uint8) for level in levels],
        codec="ffv1",
        pix_fmt=PIXEL_FORMATS[seed % len(PIXEL_FORMATS)],
        configure_stream=lambda stream: stream.set_display_rotation(90 * quarter_turns),
    )
    results = list(model.video("in.mkv"))
    assert [result.index for result in results] == list(range(len(levels)))
    for result, level in zip(results, levels, strict=True):
        assert result.alpha.shape == ((width, height) if quarter_turns % 2 else (height, width))
        assert np.isfinite(result.alpha).all()
        assert np.abs(result.rgb - level).max() <= 2


@pytest.mark.parametrize("seed", range(48))
def test_render_writes_any_frame_size(model, seed):
    rng = np.random.default_rng(seed)
    (height, width), frame_count = sample_size(rng), int(rng.integers(1, 4))
    frames = [cv2.resize(rng.integers(0, 2, (3, 3, 3), np.uint8) * 255, (width, height)) for _ in range(frame_count)]
    output = ["out.mp4", "out.mov", "out.webm", "out.gif", "out.mkv", "frames"][seed % 6]
    options = [{}, {"background": "blur"}, {"background": "teal"}, {"render": "overlay"}, {"render": "soft"}][seed % 5]
    model.render(frames, output, **options)
    written = read_directory_pixels(output) if output == "frames" else decode_with_opencv(output)[0]
    padding = np.mod((height, width), 2) * (output in ("out.mp4", "out.mkv"))
    assert [frame.shape[:2] for frame in written] == [tuple(np.add((height, width), padding))] * frame_count
