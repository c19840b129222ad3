"""A process that cleans up after a batch's driver, even if that is killed.

It reads lines from a pipe: each is a JSON list of the outputs that are staged. When the pipe closes, it kills the
processes of the local Ray cluster, which outlive their driver, and deletes those staged outputs.
"""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from figureground.errors import FiguregroundError
from figureground.filesystem.atomic import stage_output

_CLUSTER_ID_VARIABLE = "FIGUREGROUND_CLUSTER_ID"
_KILL_TIMEOUT_SECONDS = 10


class Watchdog:
    """Starts the watchdog process.

    Attributes:
        environment: The variables that mark a process, and its descendants, for the watchdog to kill.
    """

    def __init__(self) -> None:
        cluster_id = secrets.token_hex(16)
        self.environment = {_CLUSTER_ID_VARIABLE: cluster_id}
        # In a session of its own, it survives a signal to the driver's process group. -P keeps the working directory,
        # which may hold anything, off the module path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, cluster_id],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def set_staged_outputs(self, output_paths: Iterable[Path]) -> None:
        """Tell the process which outputs are staged now."""
        if pipe := self._process.stdin:
            with suppress(BrokenPipeError):
                pipe.write(json.dumps(list(map(str, output_paths))).encode() + b"\n")

    def close(self) -> None:
        """Let the process clean up, and wait for it."""
        self._process.communicate(b"\n")  # A process that the caller has forked may hold the pipe open.


def _run_watchdog(cluster_id: str) -> None:
    output_paths = []
    with suppress(ValueError):  # The empty last line, or one that the driver's death truncated.
        for line in sys.stdin.buffer:
            output_paths = json.loads(line)
    deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
    while time.monotonic() < deadline and (processes := _find_cluster_processes(cluster_id)):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    for path in map(Path, output_paths):
        with suppress(FiguregroundError), stage_output(path):
            pass  # Staging an output deletes what an earlier run has staged.


def _find_cluster_processes(cluster_id: str) -> list[psutil.Process]:
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_CLUSTER_ID_VARIABLE) == cluster_id and process.pid != os.getpid():
                processes.append(process)
    return processes


if __name__ == "__main__":
    _run_watchdog(sys.argv[1])
