"""The inference scenarios and graph descriptions whose results are stored in `expected/`."""

from functools import cache

import cv2
import numpy as np
import onnx
from compatibility.support import draw_scene, run_cli

import figureground

MODELS = ("base", "fast", "best")
SCENARIOS = ("image", "box", "rgbd_image", "rgbd_video", "video_with_cut", "live")
EXPORTED_MODELS = ("base", "fast")


@cache
def load_model(name):
    return figureground.load(name, "cpu")


def run_scenario(model_name, scenario):
    """Return the list of results of one scenario."""
    model = load_model(model_name)
    # Five frames span two keyframes. `best` shares the tracker of `base`, and runs SAM on every frame.
    frame_count = 2 if model_name == "best" else 5
    frames, _, depths = zip(*(draw_scene(70 + 5 * index) for index in range(frame_count)), strict=True)
    match scenario:
        case "image":
            return [model.image(frames[0])]
        case "box":
            return [model.image(draw_scene(20, 180)[0], box=(175, 45, 305, 153))]
        case "rgbd_image":
            return [model.image(frames[0], depths[0])]
        case "rgbd_video":
            return list(model.video(frames, depths))
        case "video_with_cut":
            second_shot = [draw_scene(170 - 5 * index, shot_index=1)[0] for index in range(2)]
            return list(model.video([*frames, *second_shot]))
        case "live":
            return list(model.video(frames, live=True))
    raise ValueError(f"scenario must be one of {SCENARIOS}, got {scenario!r}")


def downsample_map(values):
    """Reduce an (h, w) map to (12, 12) float16."""
    return cv2.resize(values, (12, 12), interpolation=cv2.INTER_AREA).astype(np.float16)


def summarize_results(results):
    """Return the stored fields of the results, each as an array with a leading frame axis."""
    return {
        "alpha": np.stack([result.soft for result in results]),
        "predictor": np.array([result.predictor for result in results]),
        "score": np.array([result.score for result in results], np.float32),
        "static": np.stack([downsample_map(result.sources.static) for result in results]),
        "depth": np.stack([downsample_map(result.sources.depth) for result in results]),
    }


def export_graphs(model_name, output_directory):
    """Run `figureground export` and return each ONNX graph by file name."""
    assert run_cli("export", "--model", model_name, "--out", output_directory) == 0
    return {path.name: onnx.load(path).graph for path in sorted(output_directory.glob("*.onnx"))}


def describe_graph(graph):
    """Return the name, element type and shape of each input and output, in order."""

    def describe_tensor(value):
        tensor_type = value.type.tensor_type
        shape = [dimension.dim_value for dimension in tensor_type.shape.dim]
        return f"{value.name} {onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type)} {shape}"

    return {"inputs": list(map(describe_tensor, graph.input)), "outputs": list(map(describe_tensor, graph.output))}
