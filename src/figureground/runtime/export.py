"""Exports a model's graphs as ONNX files."""

from pathlib import Path

from figureground.errors import FiguregroundError
from figureground.filesystem import check_replaceable, check_writable_directory, write_bytes_atomically
from figureground.models.configs.msaps import MsapsConfig
from figureground.models.specs import open_checkpoint
from figureground.runtime.graph_cache import load_compiled_graph

_STAGE_GRAPH_NAMES = {"motion": "moving", "selector": "select"}


def export_onnx(model: str, output_directory: Path, overwrite: bool = False) -> list[Path]:
    """Write the graphs that the CPU backend runs as NAME-SIZE.onnx or matting.onnx, and return their paths."""
    checkpoint = open_checkpoint(model)
    if (metadata := checkpoint.metadata).method == "matting":
        graphs_by_path = {output_directory / "matting.onnx": ("matting", 0)}
    elif metadata.method == "msaps":
        config = MsapsConfig.from_stored(metadata.config)
        graphs = [("still", config.size), ("still", config.video_input_size)]
        graphs += [(name, config.size) for stage, name in _STAGE_GRAPH_NAMES.items() if stage in metadata.trained]
        graphs_by_path = {output_directory / f"{name}-{size}.onnx": (name, size) for name, size in graphs}
    else:
        raise FiguregroundError(
            f"only MS-APS and matting models can be exported, and {model} has method {metadata.method}"
        )
    check_writable_directory(output_directory)
    for path in graphs_by_path:
        check_replaceable(path, overwrite)
    for path, (name, size) in graphs_by_path.items():
        write_bytes_atomically(path, load_compiled_graph(checkpoint, name, size), overwrite)
    return list(graphs_by_path)
