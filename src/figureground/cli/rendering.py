"""Shared parameter types, and the implementation of the `video` and `image` commands."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal

from cyclopts import Parameter

import figureground
from figureground.errors import FiguregroundError, escape_control_characters
from figureground.segment.options import Options

if TYPE_CHECKING:
    from figureground.render.executor import Progress

PIPE_NAME = "-"

OutputPath = Annotated[
    str,
    Parameter(
        name=["--out", "-o"], help="A file, whose extension selects the format, a directory for PNGs, or - for stdout."
    ),
]
ModelName = Annotated[str, Parameter(help="A name from `figureground models`, or a checkpoint's path.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Parameter(help="The inference device.")]


def render_sources(
    kind: Literal["video", "image"], sources: Sequence[str], output: str, options: Options, model: str, device: str
) -> None:
    """Validate the sources, output and options before loading the model, and then render."""
    if not sources:
        raise FiguregroundError(f"no source given: figureground {kind} SOURCE... -o OUT")

    source = _get_stdin(sources) if PIPE_NAME in sources else sources
    target = _get_stdout(kind, options) if output == PIPE_NAME else output

    from figureground.models.specs import MODEL_SPECS
    from figureground.render.executor import RenderExecutor
    from figureground.render.plan import create_render_plan
    from figureground.render.streams import open_output

    with open_output(target, options.format) as output_path:
        plan = create_render_plan(source, output_path, options, kind)
        is_short_job = model in MODEL_SPECS and plan.expected_frame_count <= MODEL_SPECS[model].cpu_frame_limit
        segmenter = figureground.load(model, "cpu" if device == "auto" and is_short_job else device).segmenter
        with _show_progress_bar() as on_progress:
            RenderExecutor(segmenter, plan, on_progress).execute_plan()


def _get_stdin(sources: Sequence[str]) -> BinaryIO:
    if len(sources) > 1:
        raise FiguregroundError(f"- (stdin) must be the only source, got {len(sources)} sources")
    if sys.stdin is None or sys.stdin.isatty():
        raise FiguregroundError("the source - reads stdin, which is not a pipe or a file: add < FILE")
    return sys.stdin.buffer


def _get_stdout(kind: Literal["video", "image"], options: Options) -> BinaryIO:
    if kind == "video" and not options.format:
        raise FiguregroundError("-o - needs --format for a video, such as --format webm")
    if sys.stdout is None or (sys.stdout.isatty() and options.format not in ("json", "jsonl", "txt")):
        raise FiguregroundError("-o - writes binary data to stdout, which is not a pipe or a file: add > FILE")
    return sys.stdout.buffer


@contextmanager
def _show_progress_bar() -> Iterator[Callable[["Progress"], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None)

        def update_bar(state: "Progress") -> None:
            if state.done == 1:
                bar.reset(task, total=state.total)
            bar.update(
                task, description=escape_control_characters(state.out.name), completed=state.done, total=state.total
            )

        yield update_bar
