"""Runs the CLI in a subprocess, with the fake segmenter."""

from pathlib import Path

# A program for `python -c`. `.format(code)` inserts code that runs before `main`.
FAKE_CLI_PROGRAM = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import figureground
from fakes import FakeSegmenter
from figureground.cli import main
from figureground.api import Model
figureground.load = lambda *_: Model(FakeSegmenter(lookahead=16))
{{}}
main()
"""
