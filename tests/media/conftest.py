"""Fixtures that run the product by command and by Python, in an empty folder, with the fake segmenter."""

import contextlib
import io
from pathlib import Path

import pytest
from fakes import FakeSegmenter
from media.files import write_video

import figureground
from figureground.api import Model
from figureground.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    model = Model(FakeSegmenter())
    monkeypatch.setattr(figureground, "load", lambda *_, **__: model)
    return model


@pytest.fixture
def command(model):
    """Run a command line; returns its exit status and the lines of stderr."""

    def run(*arguments):
        with contextlib.redirect_stderr(io.StringIO()) as stderr, pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, stderr.getvalue().splitlines()

    return run


@pytest.fixture(params=["command", "python"])
def render(request, model, command):
    """`render(kind, source, out, **options)` both ways. A command that fails raises what it printed."""

    def by_command(kind, source, out, **options):
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()
        ]
        status, lines = command(kind, f"--out={out}", *flags, "--", *(source if isinstance(source, list) else [source]))
        if status:
            raise figureground.FiguregroundError("\n".join(lines))

    def by_python(kind, source, out, **options):
        model.render(source, out, kind=kind, **options)

    return by_command if request.param == "command" else by_python


@pytest.fixture
def clip():
    """Twelve frames of the moving scene at 25 a second."""
    return write_video(Path("clip.mp4"))
