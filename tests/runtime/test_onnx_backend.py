"""The ONNX Runtime backend: agreement with PyTorch, network isolation and export."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from commands import run_cli
from skimage import data

import figureground
from figureground.evaluation.jf import compute_jaccard
from figureground.models.specs import MODEL_SPECS
from figureground.runtime.onnx_backend import OnnxSession
from figureground.runtime.torch_backend import TorchBackend

WARM_RUN_SCRIPT = """
import sys, figureground
sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
model = figureground.load(device="cpu")
model.render(sys.argv[1], sys.argv[2])
model.image(sys.argv[1] + "/0.png")
print(sorted({"torch", "transformers", "huggingface_hub"} & set(sys.modules)))
"""


@pytest.fixture
def frame_directory(tmp_path, draw_horses):
    (directory := tmp_path / "frames").mkdir()
    for index in range(3):
        cv2.imwrite(str(directory / f"{index}.png"), draw_horses(100 + 6 * index)[0][..., ::-1])
    return directory


@pytest.fixture
def warm_run_command(base_model, frame_directory, tmp_path):
    """The command line of `WARM_RUN_SCRIPT`, whose graphs are already in the cache."""
    list(base_model.video(frame_directory))
    base_model.image(frame_directory / "0.png")
    return [sys.executable, "-c", WARM_RUN_SCRIPT, frame_directory, tmp_path / "out.mp4"]


def trace_socket_calls(command):
    traced_command = ["strace", "-f", "-qq", "-e", "trace=socket,connect", *command]
    return subprocess.run(traced_command, capture_output=True, text=True, check=True).stderr


def test_onnx_masks_match_pytorch(base_model, draw_horses, monkeypatch):
    def segment_inputs(model):
        video_results = list(model.video(draw_horses(100 + 6 * index)[0] for index in range(2)))
        return [*video_results, model.image(data.coffee()), model.image(data.astronaut())]

    monkeypatch.setattr("figureground.segment.assembly.create_backend", TorchBackend)
    torch_results = segment_inputs(figureground.load("base", "cpu"))
    for actual, expected in zip(segment_inputs(base_model), torch_results, strict=True):
        assert expected.mask.any()
        assert compute_jaccard(actual.mask, expected.mask) > 0.97
        assert actual.score == pytest.approx(expected.score, abs=0.05)


def test_warm_run_imports_no_pytorch_and_opens_no_python_socket(warm_run_command):
    assert subprocess.run(warm_run_command, capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also sees native libraries' sockets")
def test_warm_run_opens_no_native_socket(warm_run_command):
    positive_control = [sys.executable, "-c", "import socket; socket.socket(socket.AF_INET).close()"]
    assert "AF_INET" in trace_socket_calls(positive_control)
    assert "AF_INET" not in trace_socket_calls(warm_run_command)


def test_onnx_example_reproduces_masks_from_exported_graphs(base_model, frame_directory, tmp_path):
    onnx_directory, image_path, video_path = tmp_path / "onnx", frame_directory / "0.png", tmp_path / "video.mp4"
    assert run_cli("export", "-o", onnx_directory) == 0
    assert len(list(onnx_directory.iterdir())) == 4
    base_model.render(frame_directory, video_path, background="black")
    script_path = Path(__file__).parents[2] / "examples" / "onnx_only.py"
    expected_results = {image_path: [base_model.image(image_path)], video_path: list(base_model.video(video_path))}
    for source, results in expected_results.items():
        output_directory = tmp_path / source.stem
        subprocess.run([sys.executable, script_path, onnx_directory, source, output_directory], check=True)
        masks = [cv2.imread(str(path), 0) > 0 for path in sorted(output_directory.iterdir())]
        assert np.min([compute_jaccard(mask, result.mask) for mask, result in zip(masks, results, strict=True)]) > 0.9


def test_exported_matting_graph_accepts_any_size(tmp_path):
    assert run_cli("export", "--model", MODEL_SPECS["base"].matting_checkpoint, "-o", tmp_path) == 0
    inputs = {
        "picture": np.zeros((3, 32, 48, 3), np.uint8),
        "prior": np.full((3, 32, 48), 255, np.uint8),
        "is_matte": np.zeros(3, np.float32),
    }
    alpha = OnnxSession((tmp_path / "matting.onnx").read_bytes).run(inputs)["alpha"]
    assert alpha.shape == (3, 32, 48) and alpha.mean() > 0.9
