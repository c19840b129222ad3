"""Separate the subject from the background in videos, images and RGB-D captures, with no clicks."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from figureground.errors import FiguregroundError

if TYPE_CHECKING:
    from figureground.api import Model, remove
    from figureground.render.result import Result
    from figureground.run_warnings import RunWarning, collect_warnings
    from figureground.structures import Prompt

__all__ = ["FiguregroundError", "Model", "Prompt", "Result", "RunWarning", "collect_warnings", "load", "remove"]

# These names are imported on first use, so that the command starts without NumPy and OpenCV.
_MODULE_NAMES = {
    "Model": "api",
    "remove": "api",
    "Result": "render.result",
    "RunWarning": "run_warnings",
    "collect_warnings": "run_warnings",
    "Prompt": "structures",
}

# Both libraries send telemetry by default, and read these variables at import time.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def load(model: str | os.PathLike[str] = "base", device: str = "auto") -> Model:
    """Load a bundled model by name, or a checkpoint by path.

    Args:
        model: A bundled model's name, or the path of a `.safetensors` checkpoint.
        device: "auto", "cpu", "cuda" or "mps".
    """
    from figureground.api import load_model

    return load_model(model, device)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
