"""Data set splits, and the split method that a run inherits."""

import json
from dataclasses import replace

import pytest
from compatibility.resumption import STATE_DIRECTORY
from compatibility.support import DRLF_CHECKPOINT, MSAPS_CHECKPOINT
from safetensors import safe_open
from safetensors.numpy import load_file

from figureground import FiguregroundError
from figureground.models.checkpoint import Checkpoint, save_checkpoint
from figureground.training.recipe_loader import read_recipe
from figureground.training.splits import split_images, split_rgbd_pairs
from figureground.training.state import read_progress, resolve_split_method

STATIC_OVERRIDES = ["stills=a", "depth=a"]


def create_sample_files(directory, indices):
    for role in ("RGB", "GT", "depth"):
        (directory / role).mkdir(exist_ok=True)
        for index in indices:
            (directory / role / f"{index}.png").touch()


def list_subset_names(subsets):
    return [[sample.name for sample in subset] for subset in subsets]


def resolve_method(recipe_name, overrides, state_path=None):
    return resolve_split_method(read_recipe(recipe_name, overrides)[1], state_path).split_method


def copy_checkpoint(path, split_method):
    metadata = replace(Checkpoint(MSAPS_CHECKPOINT).metadata, split_method=split_method)
    save_checkpoint(path, load_file(MSAPS_CHECKPOINT), metadata)
    return path


def test_hash_split_orders_samples_by_sha256_of_name(tmp_path):
    create_sample_files(tmp_path, range(10))
    train, reserved, validation = list_subset_names(split_images(tmp_path, 500, 1500, "hash"))
    assert (train, reserved, validation) == (list("3017265"), list("84"), ["9"])
    assert list_subset_names(split_rgbd_pairs(tmp_path, None, "dark", "hash")) == [reserved + train, validation]


def test_hash_split_leaks_no_training_image_after_files_are_added(tmp_path):
    create_sample_files(tmp_path, range(100))
    old_train = {method: split_images(tmp_path, 10, 20, method).train for method in ("hash", "permutation")}
    create_sample_files(tmp_path, range(100, 105))
    leaked_counts = {
        method: len(set(train) - set(split_images(tmp_path, 10, 20, method).train))
        for method, train in old_train.items()
    }
    assert leaked_counts["hash"] == 0
    assert leaked_counts["permutation"] > 5


@pytest.mark.parametrize("split_method", ["hash", "permutation"])
def test_checkpoint_records_only_hash_method_and_keeps_its_digest(tmp_path, split_method):
    checkpoint = Checkpoint(copy_checkpoint(tmp_path / "model.safetensors", split_method))
    assert (checkpoint.metadata.split_method, checkpoint.digest) == (split_method, Checkpoint(MSAPS_CHECKPOINT).digest)
    with safe_open(checkpoint.path, "numpy") as file:
        assert ("split_method" in json.loads(file.metadata()["figureground"])) == (split_method == "hash")


def test_new_run_splits_by_hash_unless_overridden(tmp_path):
    assert resolve_method("base-static", STATIC_OVERRIDES, tmp_path / "state.safetensors") == "hash"
    assert resolve_method("base-static", [*STATIC_OVERRIDES, "split_method=permutation"]) == "permutation"


@pytest.mark.parametrize(
    ("recipe_name", "overrides", "source_key"),
    [
        ("base-motion", ["clips=a"], "start"),
        ("base-static", [*STATIC_OVERRIDES, "task=pupil"], "teacher"),
        ("drlf-joint", [], "stage_one"),
    ],
)
def test_run_inherits_split_method_of_source_model(tmp_path, recipe_name, overrides, source_key):
    hash_checkpoint = copy_checkpoint(tmp_path / "model.safetensors", "hash")
    assert resolve_method(recipe_name, [*overrides, f"{source_key}={MSAPS_CHECKPOINT}"]) == "permutation"
    assert resolve_method(recipe_name, [*overrides, f"{source_key}={hash_checkpoint}"]) == "hash"


def test_start_checkpoint_takes_precedence_over_prior_model(tmp_path):
    hash_checkpoint = copy_checkpoint(tmp_path / "model.safetensors", "hash")
    assert resolve_method("drlf-joint", [f"start={DRLF_CHECKPOINT}", f"stage_one={hash_checkpoint}"]) == "permutation"


def test_resume_rejects_another_split_method():
    _, recipe = read_recipe(str(STATE_DIRECTORY / "static.toml"), ["split_method=hash"])
    state_path = STATE_DIRECTORY / "static.safetensors"
    with pytest.raises(FiguregroundError, match=r"split_method='permutation' \(got 'hash'\)"):
        read_progress(state_path, resolve_split_method(recipe, state_path))
