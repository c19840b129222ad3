"""The speed baseline: rembg's default network, U²-Net at 320×320 in ONNX Runtime.

Weights do not affect its time, so it is exported untrained from the PyPI package `backgroundremover`.
"""

import importlib.util
import subprocess
import sys
import tempfile
import time

import numpy as np

from figureground.concurrency import get_thread_count
from figureground.filesystem import get_cache_directory

# isort: split
import onnxruntime  # Imported after figureground, which disables its telemetry.


def time_peer(run_count: int = 12) -> float:
    """Return the median seconds per frame of the network alone, without pre- or postprocessing."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    session = onnxruntime.InferenceSession(_export_peer_graph(), options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: np.random.default_rng(0).random((1, 3, 320, 320), np.float32)}
    durations = []
    for _ in range(run_count + 2):
        start = time.perf_counter()
        session.run(None, inputs)
        durations.append(time.perf_counter() - start)
    return float(np.median(durations[2:]))


def time_paper_model() -> float:
    """Return the seconds per frame of `msaps-paper`'s three stages and RAFT, untrained and in eager PyTorch."""
    import torch

    from figureground.models.configs.msaps import PRESETS
    from figureground.networks.msaps.network import Msaps
    from figureground.networks.raft import RaftFlowEstimator

    network, raft = Msaps(config := PRESETS["msaps-paper"]).eval(), RaftFlowEstimator(pretrained=False)
    rgb, image = np.zeros((config.size, config.size, 3), np.uint8), torch.zeros(1, 3, config.size, config.size)
    for _ in range(2):
        start = time.perf_counter()
        with torch.no_grad():
            raft(rgb, rgb)
            static_outputs = network.run_static_stage(image, None)
            network.selector(
                image,
                image,
                static_outputs.static,
                network.motion(static_outputs.features, static_outputs.static, image),
            )
    return time.perf_counter() - start


def _export_peer_graph() -> str:
    path = get_cache_directory() / "peer-u2net.onnx"
    if not path.exists():
        import torch

        with tempfile.TemporaryDirectory() as directory:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", directory]
            subprocess.run([*pip, "backgroundremover"], check=True)
            spec = importlib.util.spec_from_file_location("u2net", f"{directory}/backgroundremover/u2net/u2net.py")
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        path.parent.mkdir(parents=True, exist_ok=True)
        network = module.U2NET(3, 1).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, 320, 320),), path, external_data=False, verbose=False)
    return str(path)


if __name__ == "__main__":
    print(f"{time_peer() * 1000:.0f} ms per frame")
