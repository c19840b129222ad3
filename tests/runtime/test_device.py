"""Device selection, and the GPU path's agreement with the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import run_cli
from fakes import FakeSegmenter
from media.files import write_video
from skimage import data

import figureground
from figureground import FiguregroundError
from figureground.api import Model
from figureground.evaluation.jf import compute_jaccard
from figureground.models.specs import MODEL_SPECS
from figureground.ops.resize import resize_image
from figureground.segment import scheduling


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="needs a machine with no GPU")
def test_unavailable_device_raises_and_auto_logs_its_choice(caplog):
    for device in ("cuda", "mps"):
        with pytest.raises(FiguregroundError, match=f"no {device} device"):
            figureground.load(device=device)
    with caplog.at_level("INFO"):
        figureground.load()
    assert "running on cpu" in caplog.text


def test_gpu_prefetch_depths_do_not_change_mattes(draw_horses, monkeypatch):
    model, frames = figureground.load("fast", "cpu"), [draw_horses(60 + 5 * index)[0] for index in range(20)]
    frames[11:] = [np.roll(data.astronaut()[:288, :448], index, 1) for index in range(9)]
    expected = [result.soft for result in model.video(frames)]
    monkeypatch.setattr(scheduling, "get_cpu_prefetch_depths", lambda: scheduling.GPU_PREFETCH_DEPTHS)
    assert np.array_equal([result.soft for result in model.video(frames)], expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("model_name", ["base", "fast"])
def test_cuda_masks_match_cpu(model_name, draw_horses):
    frames = [resize_image(draw_horses(60 + 5 * index)[0], 1792, 1152) for index in range(20)]
    depth = np.where(draw_horses(60)[1], 900, 3000).astype(np.uint16)

    def segment_inputs(device):
        model = figureground.load(model_name, device)
        image_results = [
            model.image(data.coffee()),
            model.image(frames[0], depth),
            model.image(frames[0], box=(200, 320, 880, 880)),
        ]
        return [*image_results, *model.video(frames), *model.video(frames[:3], live=True)]

    for actual, expected in zip(segment_inputs("cuda"), segment_inputs("cpu"), strict=True):
        assert compute_jaccard(actual.mask, expected.mask) > 0.95 and expected.mask.any()


@pytest.mark.parametrize("device, limit, expected", [("auto", 3, "cpu"), ("auto", 2, "auto"), ("cuda", 3, "cuda")])
def test_cli_uses_cpu_for_short_job_when_device_is_auto(device, limit, expected, tmp_path, monkeypatch):
    devices = []
    write_video(tmp_path / "video.mp4", [data.coffee()] * 3)
    monkeypatch.setitem(MODEL_SPECS, "base", replace(MODEL_SPECS["base"], cpu_frame_limit=limit))
    monkeypatch.setattr(figureground, "load", lambda _, device: devices.append(device) or Model(FakeSegmenter()))
    assert run_cli("video", tmp_path / "video.mp4", "-o", tmp_path / "out", "--device", device) == 0
    assert devices == [expected]
