"""Warnings as data: conditions that do not stop a job, but that its user must learn of in every interface."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunWarning:
    """One warning.

    Attributes:
        code: A stable identifier, such as "no_subject", "depth_unused" or "frames_lost".
        message: One line. `errors.format_option` names any option in it.
        count: The number of affected frames or files, where that applies.
    """

    code: str
    message: str
    count: int | None = None


class WarningList(list[RunWarning]):
    """Distinct warnings, in the order in which they were reported."""

    def __init__(self) -> None:
        super().__init__()
        self._members: set[RunWarning] = set()

    def add_warning(self, warning: RunWarning) -> bool:
        """Append `warning` unless it is present, and return whether it was appended."""
        if warning in self._members:
            return False
        self._members.add(warning)
        self.append(warning)
        return True


_collectors: ContextVar[tuple[WarningList, ...]] = ContextVar("warning_collectors", default=())
_lock = threading.Lock()


def report_warning(code: str, message: str, count: int | None = None) -> None:
    """Log a warning and add it to each active collector. One that the innermost collector holds is not repeated."""
    warning = RunWarning(code, message, count)
    with _lock:
        were_added = [collector.add_warning(warning) for collector in _collectors.get()]
    if not were_added or were_added[-1]:
        log.warning("%s", message)


@contextmanager
def collect_warnings(warnings: WarningList | None = None) -> Iterator[WarningList]:
    """Yield a list that receives the warnings of this thread, and of the calls that it submits to a thread pool.

    A generator must not yield inside the block. It passes the same `warnings` to a block for each of its steps.
    """
    warnings = WarningList() if warnings is None else warnings
    token = _collectors.set((*_collectors.get(), warnings))
    try:
        yield warnings
    finally:
        _collectors.reset(token)
