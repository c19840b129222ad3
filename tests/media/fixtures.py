"""Fixtures that run the CLI and the Python API with the fake segmenter, in a temporary working directory."""

import contextlib
import io
from pathlib import Path

import pytest
from commands import run_cli
from fakes import FakeSegmenter
from media.files import write_video

import figureground
from figureground.api import Model


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    model = Model(FakeSegmenter())
    monkeypatch.setattr(figureground, "load", lambda *_, **__: model)
    return model


@pytest.fixture
def run_command(model):
    """`run_command(*arguments)` runs the CLI, and returns its exit status and the lines of stderr."""

    def run_with_stderr(*arguments):
        with contextlib.redirect_stderr(io.StringIO()) as stderr:
            exit_status = run_cli(*arguments)
        return exit_status, stderr.getvalue().splitlines()

    return run_with_stderr


@pytest.fixture(params=["command", "python"])
def run_render(request, model, run_command):
    """`run_render(kind, source, output, **options)` through the CLI and the API. A CLI failure raises its stderr."""

    def render_with_cli(kind, source, output, **options):
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()
        ]
        exit_status, lines = run_command(
            kind, f"--out={output}", *flags, "--", *(source if isinstance(source, list) else [source])
        )
        if exit_status:
            raise figureground.FiguregroundError("\n".join(lines))

    def render_with_api(kind, source, output, **options):
        model.render(source, output, kind=kind, **options)

    return render_with_cli if request.param == "command" else render_with_api


@pytest.fixture
def video_path():
    """A video of 12 frames of the moving scene at 25 fps."""
    return write_video(Path("input.mp4"))
