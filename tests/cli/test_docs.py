"""The manual's examples run, and its tables are complete."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import draw_scene, draw_scene_mask
from media.files import StubCamera, write_frames
from PIL import Image

import figureground
from figureground import api
from figureground.media.formats import IMAGE_FORMATS, VIDEO_FORMATS
from figureground.segment.options import Options

DOCS = Path(__file__).parents[2] / "docs"
COMMAND_LINE, PYTHON, FORMATS, ANNOTATIONS, REMBG = (
    (DOCS / f"{page}.md").read_text("utf-8") for page in ("command-line", "python", "formats", "annotations", "rembg")
)
COMMAND_LINES = re.findall(r"figureground ((?:video|image) [^`\n]+)", COMMAND_LINE + ANNOTATIONS + REMBG)


@pytest.fixture
def example_files(video_path, monkeypatch):
    video_path.rename("clip.mp4")
    depth = np.full((64, 80), 900, np.uint16)
    for name, pixels in (("photo.jpg", draw_scene()), ("beach.jpg", draw_scene(0, 64, 64)), ("depth.png", depth)):
        Image.fromarray(pixels).save(name)
    write_frames("frames", ["1.png", "2.png"])
    write_frames("photos", ["a.jpg", "b.jpg"])
    write_frames("depths", ["1.png", "2.png"], [depth] * 2)
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: StubCamera())


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize("line", sorted({line for line in COMMAND_LINES if " -o - " not in line}))
def test_command_line_example_runs(run_command, line):
    arguments = shlex.split(line)
    assert run_command(*arguments)[0] == 0
    assert Path(arguments[arguments.index("-o") + 1]).exists()


@pytest.mark.usefixtures("example_files", "model")
def test_python_examples_run_in_order(capsys, monkeypatch):
    monkeypatch.setattr(api, "get_shared_model", figureground.load)
    variables = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PYTHON, re.DOTALL)), variables)
    assert (len(variables["boxes"]), len(variables["masks"])) == (12, 3)
    assert "is an input" in capsys.readouterr().out


@pytest.mark.usefixtures("example_files")
def test_prompts_example_is_valid(run_command, model):
    Path("prompts.json").write_text(re.findall(r"```json\n(.*?)```", COMMAND_LINE, re.DOTALL)[0])
    Image.fromarray(draw_scene_mask()).save("corrected.png")
    assert run_command("video", "clip.mp4", "-o", "out.jsonl", "--prompts", "prompts.json")[0] == 0
    assert [prompt.instance_id for prompt in model.segmenter.settings.prompts] == [1, 2, 1]


def test_every_option_and_format_is_documented():
    assert all(f"`--{field.name.replace('_', '-')}`" in COMMAND_LINE for field in fields(Options))
    assert all(f"`.{extension}`" in FORMATS for extension in {*VIDEO_FORMATS, *IMAGE_FORMATS} - {"jpeg", "tiff"})
