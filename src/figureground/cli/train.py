"""The `train` command."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def train(
    recipe: str,
    /,
    *settings: str,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    overwrite: bool = False,
) -> None:
    """Train or fine-tune a network. The same command resumes an interrupted run.

    Args:
        recipe: A built-in recipe's name, or a TOML file.
        settings: Recipe overrides, as key=value.
        out: The output directory. The best checkpoint is model.safetensors in it.
        device: The training device.
        overwrite: Restart the run instead of resuming.
    """
    # timm's pretrained encoders are public, so their downloads need not carry a stored token.
    os.environ.setdefault("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")

    from figureground.training import loop
    from figureground.training.recipe_loader import read_recipe

    print(loop.train(*read_recipe(recipe, settings), out, device, overwrite))
