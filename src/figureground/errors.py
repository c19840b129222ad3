"""The user-facing exception, and helpers that format error messages."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_MAX_LISTED_ITEMS = 5

_uses_flags: ContextVar[bool] = ContextVar("uses_flags", default=False)


class FiguregroundError(Exception):
    """An error that the user can correct. Its message is one line: the value received, and the remedy."""


def format_option(name: str, value: object = None) -> str:
    """Format an option, with its `value` unless that is None, in the syntax of the interface in use.

    That is `depth_near='dark'` and `overwrite=True`, or with `use_flag_syntax`, `--depth-near dark` and `--overwrite`.
    """
    if not _uses_flags.get():
        return name if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value}"


def is_flag_syntax_used() -> bool:
    """Return whether `format_option` formats command-line flags in this context."""
    return _uses_flags.get()


@contextmanager
def use_flag_syntax(enabled: bool = True) -> Iterator[None]:
    """Make `format_option` format command-line flags in this thread, and in the calls that it submits to a pool."""
    token = _uses_flags.set(enabled)
    try:
        yield
    finally:
        _uses_flags.reset(token)


def escape_control_characters(text: str) -> str:
    """Escape the non-printable characters in `text`, so that a file name cannot inject terminal sequences."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_truncated_list(items: Iterable[object]) -> str:
    """Join the first five of `items` with commas, and count the rest."""
    names = [str(item) for item in items]
    omitted_count = len(names) - _MAX_LISTED_ITEMS
    return ", ".join(names[:_MAX_LISTED_ITEMS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def format_error(error: Exception) -> str:
    """Format a library's exception as one phrase, without its errno or file name."""
    return " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__


def wrap_read_errors(name: object) -> AbstractContextManager[None]:
    """Re-raise any exception as "cannot read `name`". Decoders raise nearly every type on corrupt input."""
    return _wrap_errors(f"cannot read {name}")


def wrap_write_errors(name: object) -> AbstractContextManager[None]:
    """Re-raise any exception from an encoder or the file system as "cannot write `name`"."""
    return _wrap_errors(f"cannot write {name}")


@contextmanager
def _wrap_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except FiguregroundError:
        raise
    except Exception as error:
        raise FiguregroundError(f"{prefix}: {format_error(error)}") from error
