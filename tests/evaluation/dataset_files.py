"""The fixture that writes data set files, shared by the data set and evaluation tests."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_image(tmp_path: Path) -> Callable[..., Path]:
    """Write an image under `tmp_path`. A bool array is written as 0/255; the default is a mask of a small square."""

    def write_file(relative_path: str, pixels: np.ndarray | None = None) -> Path:
        if pixels is None:
            pixels = np.zeros((24, 32), bool)
            pixels[8:16, 8:16] = True
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels).save(path)
        return path

    return write_file
