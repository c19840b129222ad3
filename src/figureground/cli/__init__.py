"""The `figureground` command. Subcommands are imported lazily, to keep `--help` fast."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from cyclopts import App, Parameter

from figureground.cli.signals import interrupt_on_termination
from figureground.errors import FiguregroundError, escape_control_characters, use_flag_syntax
from figureground.extras import require_extra

# Each subcommand's summary and required extra. Subcommand NAME is the function NAME of the module `cli.NAME`.
_COMMANDS = {
    "video": ("Segment the subject in videos, frame directories or a camera stream.", None),
    "image": ("Segment the subject in images, with or without depth.", None),
    "batch": ("Process a directory tree on several workers.", "ray"),
    "serve": ("Serve a web page and an HTTP API.", "serve"),
    "models": ("List the bundled models, with their scores and license terms.", None),
    "evaluate": ("Score a model or saved masks on a benchmark.", "evaluate"),
    "train": ("Train a model from a recipe.", "train"),
    "export": ("Export a model to ONNX.", None),
}

log = logging.getLogger("figureground")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line and exit. A `FiguregroundError` is printed as one line on stderr, with exit status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    app = App(
        name="figureground",
        help="Separate the subject from the background in videos, images and RGB-D captures, with no clicks.",
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
        error_formatter=lambda error: _create_unwrapped_text(_format_message("error", str(error))),
    )
    for index, (name, (summary, extra)) in enumerate(_COMMANDS.items()):
        # The invoked command is imported anyway, so its full docstring replaces the summary.
        help_text = None if name in arguments[:1] else summary + (f" Needs the {extra} extra." if extra else "")
        app.command(f"{__name__}.{name}:{name}", name=name, help=help_text, sort_key=index)
    extra = _COMMANDS[arguments[0]][1] if arguments and arguments[0] in _COMMANDS else None
    # The server's messages go to HTTP clients, whose fields are named like the keywords.
    with _log_to_stderr(), interrupt_on_termination(), use_flag_syntax("serve" not in arguments[:1]):
        try:
            with require_extra(extra, f"`{arguments[0]}`") if extra else nullcontext():
                app(arguments)
        except FiguregroundError as error:
            log.error("%s", error)
            sys.exit(1)


def _format_message(level: str, message: str) -> str:
    return f"figureground: {'' if level == 'info' else f'{level}: '}{escape_control_characters(message)}"


def _create_unwrapped_text(line: str) -> object:
    from rich.text import Text

    return Text(line, no_wrap=True, overflow="ignore")


class _StderrHandler(logging.Handler):
    """Resolves `sys.stderr` for each record, because the progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # After SIGHUP there is no terminal, and the cleanup must still run.
            print(_format_message(record.levelname.lower(), record.getMessage()), file=sys.stderr)


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Print the package's log records, and suppress OpenCV's and Pillow's duplicate reports of the same errors."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    handler, previous_level = _StderrHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)
