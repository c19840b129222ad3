"""The `export` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def export(
    *, out: Annotated[Path, Parameter(name=["--out", "-o"])], model: str = "base", overwrite: bool = False
) -> None:
    """Write a model's networks as ONNX files, to run without PyTorch.

    Args:
        out: The output directory.
        model: A bundled model's name, or a checkpoint's path.
        overwrite: Replace existing files.
    """
    from figureground.runtime.export import export_onnx

    for path in export_onnx(model, out, overwrite):
        print(path)
