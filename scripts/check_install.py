"""Install the package without extras in a clean environment, and run every model outside the checkout.

python scripts/check_install.py [REQUIREMENT]

REQUIREMENT is a wheel or a URL such as git+file:///path/to/clone. By default, pip builds a wheel from this checkout.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

MAX_INSTALL_BYTES = 650e6
ROOT = Path(__file__).resolve().parent.parent

CREATE_INPUTS = """
import sys, importlib.util, numpy as np
from PIL import Image
assert not importlib.util.find_spec("torch"), "the plain install holds PyTorch"
y, x = np.mgrid[:180, :240]
masks = [np.hypot(x - 110 - 4 * index, y - 90) < 45 for index in range(3)]
frames = [Image.fromarray(np.where(mask[..., None], (200, 30, 30), (190, 220, 190)).astype("uint8")) for mask in masks]
frames[0].save("image.png")
frames[0].save("video.gif", save_all=True, append_images=frames[1:], duration=40)
Image.fromarray(np.where(masks[0], 900, 3000).astype("uint16")).save("depth.png")
np.save("expected.npy", masks[0])
"""
CHECK_MASKS = """
import sys, pathlib, numpy as np
from PIL import Image
expected = np.load("expected.npy")
for path in map(pathlib.Path, sys.argv[1:]):
    mask = np.asarray(Image.open(min(path.glob("*.png")) if path.is_dir() else path).convert("L")) > 127
    assert (iou := (mask & expected).sum() / (mask | expected).sum()) > 0.9, f"{path} has an IoU of {iou:.2f}"
"""


def check_install(requirement: str, directory: Path) -> None:
    """Install `requirement` in a new environment in `directory`, and raise unless it is small and works."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["FIGUREGROUND_CACHE"] = str(directory / "cache")
    venv.create(venv_directory := directory / "venv", with_pip=True, symlinks=True)

    def run_program(name: str, *arguments: str) -> None:
        subprocess.run([venv_directory / "bin" / name, *arguments], cwd=directory, env=environment, check=True)

    run_program("pip", "install", "--quiet", requirement)
    size = sum(path.lstat().st_blocks * 512 for path in venv_directory.rglob("*"))
    print(f"The environment takes {size / 1e6:.0f} MB.", flush=True)
    if size > MAX_INSTALL_BYTES:
        sys.exit(f"the limit is {MAX_INSTALL_BYTES / 1e6:.0f} MB")
    run_program("python", "-c", CREATE_INPUTS)
    for model in ("base", "fast", "best"):
        options = ("--model", model, "--render", "mask")
        run_program("figureground", "image", "image.png", "--depth", "depth.png", "-o", f"{model}.png", *options)
        run_program("figureground", "video", "video.gif", "-o", model, *options)
        run_program("python", "-c", CHECK_MASKS, f"{model}.png", model)
    run_program("figureground", "video", "video.gif", "--box", "62,42,158,138", "-o", "prompted", "--render", "mask")
    run_program("python", "-c", CHECK_MASKS, "prompted")
    run_program("figureground", "export", "-o", "onnx")
    print("Every model runs without PyTorch.")


if __name__ == "__main__":
    source = sys.argv[1] if len(sys.argv) > 1 else str(ROOT)
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_install(str(Path(source).resolve()) if Path(source).exists() else source, Path(temporary_directory))
