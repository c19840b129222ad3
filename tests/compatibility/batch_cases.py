"""The runs whose format-1 batch records are in `fixtures/batch/`."""

import os
import shutil

from compatibility.support import FIXTURE_DIRECTORY, MSAPS_CHECKPOINT

from figureground.segment.options import Options

BATCH_DIRECTORY = FIXTURE_DIRECTORY / "batch"
RECORD_NAME = ".figureground-batch.jsonl"
INPUT_MTIME_NS = 1_700_000_000 * 10**9
CASES = ("defaults", "options", "background", "depth", "best")


def copy_inputs(directory):
    """Copy the input files with the modification time that the records' hashes cover, which git does not keep."""
    shutil.copytree(BATCH_DIRECTORY / "inputs", directory)
    for path in directory.rglob("*.*"):
        os.utime(path, ns=(INPUT_MTIME_NS, INPUT_MTIME_NS))


def get_batch_arguments(case, input_directory):
    """Return the case's `model` and `options` keywords for `run_batch`."""
    keywords = {
        "options": {
            "render": "soft",
            "format": "webm",
            "threshold": 0.4,
            "predictor": "static",
            "box": "10,10,60,55",
            "start": 0.04,
            "end": 1.0,
            "fps": 10.0,
            "live": True,
        },
        "background": {"background": input_directory / "background.png", "crop": True, "box": (10, 10, 60, 55)},
        "depth": {"depth": str(input_directory / "depth"), "depth_near": "dark"},
    }.get(case, {})
    return {"model": "best" if case == "best" else MSAPS_CHECKPOINT, "options": Options(**keywords)}
