"""Loading and validation of checkpoints and downloaded weights."""

import json

import pytest
import torch
from commands import run_cli
from safetensors.torch import save_file

import figureground
from figureground import FiguregroundError
from figureground.models.checkpoint import Checkpoint, CheckpointMetadata
from figureground.models.specs import MODEL_SPECS, open_checkpoint
from figureground.networks.weights import load_weights, save_weights


def test_checkpoint_round_trips_in_half_precision(tmp_path):
    metadata, source, target = (
        CheckpointMetadata("msaps", {"size": 1}, ["static"], ["mine"], "free", {"J": 0.5}),
        *[torch.nn.Linear(3, 2) for _ in range(2)],
    )
    save_weights(path := tmp_path / "模型 é.safetensors", source.state_dict(), metadata)
    load_weights(target, Checkpoint(path))
    assert Checkpoint(path).metadata == metadata
    assert torch.equal(target.weight, source.weight.half().float())


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"<html>quota exceeded</html>",
        lambda data: data[:-5000] + bytes([data[-5000] ^ 1]) + data[-4999:],
        lambda data: data.replace(b'key_interval\\": 4', b'key_interval\\": 5'),
    ],
    ids=["truncated", "empty", "html", "one bit", "configuration"],
)
def test_load_rejects_corrupt_checkpoint(tmp_path, corrupt_bytes):
    (path := tmp_path / "model.safetensors").write_bytes(corrupt_bytes(MODEL_SPECS["base"].checkpoint.read_bytes()))
    with pytest.raises(FiguregroundError, match="corrupt"):
        figureground.load(path)


def test_load_rejects_pickle_file(tmp_path):
    torch.save({"weight": torch.ones(1)}, path := tmp_path / "model.pt")
    with pytest.raises(FiguregroundError, match="not a figureground checkpoint"):
        figureground.load(path)


def test_load_rejects_newer_format_version(tmp_path):
    save_file({}, path := tmp_path / "new.safetensors", {"figureground": json.dumps({"format_version": 2})})
    with pytest.raises(FiguregroundError, match=r"format 2.*upgrade"):
        figureground.load(path)


@pytest.mark.parametrize(("name", "message"), [("bass", "one of base"), ("msaps-paper", "train it")])
def test_load_rejects_name_without_weights(name, message):
    with pytest.raises(FiguregroundError, match=message):
        figureground.load(name)


def test_bundled_models_are_under_40_mb_and_state_their_license(capsys):
    assert sum(spec.primary_checkpoint.stat().st_size for spec in MODEL_SPECS.values()) < 40e6
    assert open_checkpoint("base").metadata.trained == ["static", "motion", "selector"]
    assert run_cli("models") == 0
    assert capsys.readouterr().out.count("non-commercial") == len(MODEL_SPECS)
