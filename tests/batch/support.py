"""Runs a batch from `archive` to `out`, and lists its outputs."""

from pathlib import Path

from figureground.batch.journal import JOURNAL_FILE_NAME
from figureground.batch.run import run_batch
from figureground.segment.options import Options

JOURNAL_PATH = Path("out", JOURNAL_FILE_NAME)
FRAME_NAMES = [f"trip/walk/0000{index}.png" for index in range(3)]


def run_and_summarize(out="out", model="base", source="archive", **options):
    """Run a batch, and return the written count, the skipped count and the names of the failed sources."""
    summary = run_batch(source, out, Options(**options), model=model)
    return summary.written, summary.skipped, sorted(path.name for path in summary.failed)


def list_outputs(directory="out"):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("[!.]*") if path.is_file())
