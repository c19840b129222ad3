"""Errors for the optional dependencies that are not installed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from figureground.errors import FiguregroundError


def format_install_command(extra: str) -> str:
    """Return the command that adds `extra`. This interpreter's pip keeps the installed figureground."""
    interpreter = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f'{interpreter} -m pip install "figureground[{extra}]"'


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Re-raise a failed import of another package as "`purpose` needs the `extra` extra"."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or __name__).startswith("figureground"):
            raise
        raise FiguregroundError(
            f"{purpose} needs the {extra} extra ({error.name} is not installed): {format_install_command(extra)}"
        ) from error
