"""Graph templates: ONNX models without their weights, and the package's collection of them.

A template is a zip archive of `graph.onnx` and `manifest.json`. Its initializers are the tensors of safetensors files,
unchanged. Every transform of them, such as adapter merging, smoothing and quantization, is a node of the graph.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from figureground.models.graph_specs.base import GraphSpec

TEMPLATE_DIRECTORY = Path(__file__).parent / "graphs"
CHECKPOINT_SOURCE = "checkpoint"


class WeightReference(NamedTuple):
    """The origin of one initializer.

    Attributes:
        initializer: Its name in the graph.
        source: `CHECKPOINT_SOURCE`, or the repository of one of the spec's `hub_files`.
        tensor: Its name in that file.
        dtype: The NumPy dtype that the graph expects.
        shape: Its shape in that file.
    """

    initializer: str
    source: str
    tensor: str
    dtype: str
    shape: list[int]


@dataclass(frozen=True)
class GraphTemplate:
    """A graph without its weights.

    Attributes:
        model: The serialized ONNX model, in which the initializers in `weights` have no data.
        weights: The initializers to supply.
        architecture: The stored configuration keys that it was traced with, from `GraphSpec.extract_architecture`.
    """

    model: bytes
    weights: list[WeightReference]
    architecture: dict[str, Any]

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            weights = [WeightReference(*fields) for fields in manifest["weights"]]
            return cls(archive.read("graph.onnx"), weights, manifest["architecture"])

    def to_bytes(self) -> bytes:
        """Serialize without timestamps, so that an unchanged graph gives an identical file."""
        manifest = json.dumps({"architecture": self.architecture, "weights": self.weights})
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, content in (("manifest.json", manifest.encode()), ("graph.onnx", self.model)):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=9)
        return buffer.getvalue()


def list_template_paths(graph_name: str) -> list[Path]:
    """Return the package's templates of one graph. Each is named GRAPH.SIZE.HASH.zip."""
    return sorted(TEMPLATE_DIRECTORY.glob(f"{graph_name}.*.zip"))


def find_template(spec: GraphSpec, stored_config: dict[str, Any], input_size: int) -> GraphTemplate | None:
    """Return the package's template for a checkpoint's configuration and `input_size`, if there is one."""
    architecture = spec.extract_architecture(stored_config)
    for path in list_template_paths(f"{spec.name}.{input_size}"):
        template = GraphTemplate.from_bytes(path.read_bytes())
        # Extracting again adds the fields that the configuration has gained since the template was traced.
        if spec.extract_architecture(template.architecture) == architecture:
            return template
    return None
