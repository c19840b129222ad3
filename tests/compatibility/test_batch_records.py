"""A format-1 batch record skips every output whose source, options and weights are unchanged."""

import json
import os
import shutil
import sys
from dataclasses import replace

import pytest
from compatibility import internals
from compatibility.batch_cases import BATCH_DIRECTORY, CASES, RECORD_NAME, copy_inputs, get_batch_arguments
from compatibility.support import FIXTURE_DIRECTORY, read_json

from figureground.batch.run import run_batch

RELEASED_DIGESTS = read_json(FIXTURE_DIRECTORY / "checkpoints/digests.json")["bundled"]
REPLACED_DIGESTS = {"base": "1" * 64, "drlf": "2" * 64}
BUNDLED_MODEL_BY_CASE = {"depth": "drlf", "best": "base"}


@pytest.fixture(autouse=True)
def _block_ray_import(monkeypatch):
    """A run imports Ray only if an output remains to be written, so it then raises instead of starting a cluster."""
    monkeypatch.setitem(sys.modules, "ray", None)


def restore_outputs(case, output_directory):
    """Write the record, and placeholder outputs with its file counts, sizes and modification times."""
    output_directory.mkdir()
    record_path = shutil.copy(BATCH_DIRECTORY / f"{case}.jsonl", output_directory / RECORD_NAME)
    for entry in map(json.loads, record_path.read_text("ascii").splitlines()):
        if entry.get("state") == "done":
            file_count, total_size, mtime_ns = entry["written"]
            for index in range(file_count):
                path = output_directory / entry["out"].replace("*", f"{index:05}")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(bytes(total_size if index == 0 else 0))
                os.utime(path, ns=(mtime_ns, mtime_ns))


def rerun_batch(case, directory, **option_changes):
    copy_inputs(directory / "inputs")
    restore_outputs(case, directory / "outputs")
    arguments = get_batch_arguments(case, directory / "inputs")
    arguments["options"] = replace(arguments["options"], **option_changes)
    return run_batch(directory / "inputs/sources", directory / "outputs", device="cpu", **arguments)


@pytest.mark.parametrize("case", CASES)
def test_record_skips_every_output(case, tmp_path, monkeypatch):
    # Only the bundled weights that the run used keep their released digest. The others must not affect the hash.
    used_digests = {
        name: RELEASED_DIGESTS[name] for name in RELEASED_DIGESTS if name == BUNDLED_MODEL_BY_CASE.get(case)
    }
    internals.override_bundled_digests(monkeypatch, REPLACED_DIGESTS | used_digests)
    summary = rerun_batch(case, tmp_path)
    assert (summary.skipped, summary.written, summary.failed) == (2, 0, {})


@pytest.mark.parametrize("case", BUNDLED_MODEL_BY_CASE)
def test_record_does_not_skip_after_its_weights_change(case, tmp_path, monkeypatch):
    internals.override_bundled_digests(monkeypatch, REPLACED_DIGESTS)
    with pytest.raises(ModuleNotFoundError, match="ray"):
        rerun_batch(case, tmp_path)


def test_record_does_not_skip_after_an_option_changes(tmp_path):
    with pytest.raises(ModuleNotFoundError, match="ray"):
        rerun_batch("options", tmp_path, threshold=0.45)
