"""Turns termination signals into `KeyboardInterrupt`, so that partial outputs are deleted and recordings are kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Handle SIGTERM like Ctrl-C, and SIGHUP like SIGTERM. An ignored signal, as under `nohup`, stays ignored."""
    with ExitStack() as stack:
        for name, handler in (("SIGTERM", signal.default_int_handler), ("SIGHUP", _raise_sigterm)):
            number = getattr(signal, name, None)  # Windows has no SIGHUP.
            is_main_thread = threading.current_thread() is threading.main_thread()
            if number and is_main_thread and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _raise_sigterm(*_: object) -> None:
    # Both the terminal and the shell send SIGHUP, and the second one would interrupt the cleanup.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.raise_signal(signal.SIGTERM)
