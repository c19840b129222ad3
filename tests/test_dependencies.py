"""What each extra must provide. `scripts/check_install.py` checks the plain install in a clean environment."""

import ast
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import figureground
from figureground import FiguregroundError
from figureground.models.checkpoint import save_checkpoint
from figureground.models.specs import open_checkpoint

PACKAGE_DIRECTORY = Path(figureground.__file__).parent
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS_BY_PREFIX = {
    "batch/": "ray",
    "evaluation/": "evaluate",
    "networks/": "gpu",
    "ops/torch_image_ops.py": "gpu",
    "runtime/device.py": "gpu",
    "runtime/graph_tracing.py": "train",
    "runtime/quantization.py": "train",
    "runtime/torch_backend.py": "gpu",
    "training/": "train",
    "web/": "serve",
}
TRAINING_MODULES = ("torch", "torchvision", "timm", "transformers", "onnx", "onnx_ir", "onnxscript")


def list_distributions(requirements):
    names = set()
    for requirement in requirements:
        name, extras = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups("")
        names.add(name)
        for extra in extras.split(",") if name == "figureground" else ():
            names |= list_distributions(PROJECT["optional-dependencies"][extra])
    return names


def test_every_import_is_declared():
    distributions, undeclared = packages_distributions(), set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        name = path.relative_to(PACKAGE_DIRECTORY).as_posix()
        extras = [f"figureground[{extra}]" for prefix, extra in EXTRAS_BY_PREFIX.items() if name.startswith(prefix)]
        declared = list_distributions(PROJECT["dependencies"] + extras)
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        for module in {module.split(".")[0] for module in modules} - sys.stdlib_module_names - {"figureground"}:
            if not declared & {distribution.lower().replace("_", "-") for distribution in distributions[module]}:
                undeclared.add((name, module))
    assert not undeclared


def test_serve_batch_and_evaluate_import_without_pytorch():
    paths = [
        path for name in ("web", "batch", "evaluation", "cli") for path in PACKAGE_DIRECTORY.glob(f"{name}/[a-z]*.py")
    ]
    imports = ", ".join(f"figureground.{path.parent.name}.{path.stem}" for path in paths)
    script = f"import sys, {imports}; print(sorted(sys.modules.keys() & {TRAINING_MODULES}))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.fixture
def write_checkpoint(tmp_path, monkeypatch):
    """Remove the means to trace a graph, and return a function that writes a modified copy of `fast`."""
    monkeypatch.setenv("FIGUREGROUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.delitem(sys.modules, "figureground.runtime.graph_tracing", raising=False)
    monkeypatch.setitem(sys.modules, "onnx_ir", None)

    def write_modified_copy(**config_changes):
        original, path = open_checkpoint("fast"), tmp_path / "model.safetensors"
        arrays = load_file(original.path)
        arrays["static.saliency_heads.0.0.bias"] = arrays["static.saliency_heads.0.0.bias"] + np.float16(50)
        save_checkpoint(path, arrays, replace(original.metadata, config=original.metadata.config | config_changes))
        return path

    return write_modified_copy


def test_fine_tuned_checkpoint_runs_without_tracing(write_checkpoint, draw_horses):
    assert figureground.load(write_checkpoint(key_interval=2), "cpu").image(draw_horses(100)[0]).mask.mean() > 0.99


def test_other_architecture_names_extra(write_checkpoint, draw_horses):
    with pytest.raises(FiguregroundError, match=r'model.safetensors.* -m pip install "figureground\[train\]"'):
        figureground.load(write_checkpoint(size=352), "cpu").image(draw_horses(100)[0])
