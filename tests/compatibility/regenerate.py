"""Regenerate the files in `expected/` after an intended change of behavior. Commit the result on its own.

    PYTHONPATH=tests .venv/bin/python -m compatibility.regenerate outputs     # new weights, or an inference change
    PYTHONPATH=tests .venv/bin/python -m compatibility.regenerate training    # a new sampler, loss or optimizer step

The files in `fixtures/` are what users of release 229eb4e have on disk, so nothing regenerates them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from compatibility import inference, resumption
from compatibility.support import EXPECTED_DIRECTORY, write_json


def regenerate_outputs(working_directory):
    """Store each bundled model's results, and the description of its exported graphs."""
    for model_name in inference.MODELS:
        arrays = {
            f"{scenario}.{field}": array
            for scenario in inference.SCENARIOS
            for field, array in inference.summarize_results(inference.run_scenario(model_name, scenario)).items()
        }
        np.savez_compressed(EXPECTED_DIRECTORY / f"outputs-{model_name}.npz", **arrays)
    descriptions = {}
    for model_name in inference.EXPORTED_MODELS:
        graphs = inference.export_graphs(model_name, working_directory / model_name)
        descriptions[model_name] = {name: inference.describe_graph(graph) for name, graph in graphs.items()}
    write_json(EXPECTED_DIRECTORY / "exports.json", descriptions)


def regenerate_training(working_directory):
    """Store the first batch's statistics and the weight updates of each resumed run."""
    resumption.prepare_working_directory(working_directory)
    runs = {name: resumption.resume_training(name, working_directory) for name in resumption.TASKS}
    batches = {name: resumption.summarize_batch(run.batch) for name, run in runs.items()}
    write_json(EXPECTED_DIRECTORY / "batches.json", batches)
    updates = {name: resumption.sample_weight_updates(name, run) for name, run in runs.items()}
    np.savez_compressed(EXPECTED_DIRECTORY / "weight-updates.npz", **updates)


if __name__ == "__main__":
    targets = {"outputs": regenerate_outputs, "training": regenerate_training}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=targets)
    regenerate = targets[parser.parse_args().target]
    with tempfile.TemporaryDirectory() as directory:
        regenerate(Path(directory))
