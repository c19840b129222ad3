"""The `batch` command."""

import logging
from typing import Annotated

from cyclopts import Parameter

from figureground.cli.rendering import Device, ModelName
from figureground.errors import FiguregroundError
from figureground.segment.options import Options

log = logging.getLogger(__name__)


def batch(
    source: str,
    /,
    *,
    out: Annotated[str, Parameter(name=["--out", "-o"])],
    options: Annotated[Options | None, Parameter(name="*")] = None,
    model: ModelName = "base",
    device: Device = "auto",
    workers: int | None = None,
    address: str | None = None,
) -> None:
    """Process every video and image in a directory tree, on several workers.

    A rerun skips up-to-date outputs, and regenerates those whose inputs have changed.

    Args:
        source: The source directory, which is read recursively.
        out: The output directory, which mirrors the source directory.
        workers: The number of worker processes. Default: one per GPU or, without GPUs, one per CPU core.
        address: HOST:PORT of a Ray cluster whose nodes share both directories. Default: start a local cluster.
    """
    from figureground.batch.run import run_batch

    summary = run_batch(source, out, options, model=model, device=device, workers=workers, address=address)
    counts = f"{summary.written} written, {summary.skipped} up to date"
    for label, paths in (
        ("with warnings", summary.warnings),
        ("unsupported", summary.unsupported),
        ("stale", summary.stale),
    ):
        counts += f", {len(paths)} {label}" if paths else ""
    if summary.failed:
        raise FiguregroundError(f"{len(summary.failed)} failed, {counts}")
    log.info("%s", counts)
