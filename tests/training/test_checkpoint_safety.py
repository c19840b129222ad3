"""Neither an invalid score nor an interruption replaces the best checkpoint."""

import math

import numpy as np
import pytest
import torch

from figureground import FiguregroundError
from figureground.models.checkpoint import Checkpoint, CheckpointMetadata
from figureground.training import loop
from figureground.training.checkpointer import Checkpointer
from figureground.training.recipe import Recipe
from figureground.training.state import read_progress
from figureground.training.task import Task, ValidationResult


def train_with_scores(directory, scores, step_count, compute_loss=torch.square):
    """Train one weight. Each step's validation gives the next of `scores`. Return the checkpoint's score."""

    class ScriptedTask(Task):
        def __init__(self, recipe, device):
            super().__init__(recipe, device)
            self.network = torch.nn.Linear(1, 1)
            self.checkpointer = Checkpointer(self.network, CheckpointMetadata("msaps", {}, ["weight"]), recipe, [])

        def sample_batch(self, rng):
            return {"input": torch.ones(1)}

        def forward(self, batch):
            return {"loss": compute_loss(self.network(batch["input"])).sum()}

        def validate(self):
            return ValidationResult({"S": next(remaining_scores)}, np.zeros((2, 2, 3), np.uint8))

    remaining_scores = iter(scores)
    path = loop.train(ScriptedTask, create_recipe(step_count), directory, "cpu")
    return Checkpoint(path).metadata.scores.get("held-out S")


def create_recipe(step_count):
    return Recipe.model_validate(
        {"task": "scripted", "steps": step_count, "validate_every": 1, "workers": 0, "batch": 1, "rate": 0.1}
    )


@pytest.mark.parametrize(
    ("scores", "expected_score"),
    [([0.8, math.nan, 0.5], 0.8), ([math.nan, 0.5, math.inf], 0.5), ([math.nan, math.nan], None)],
)
def test_invalid_score_does_not_replace_checkpoint(tmp_path, scores, expected_score):
    assert train_with_scores(tmp_path, scores, len(scores)) == expected_score


def test_checkpoint_that_is_newer_than_state_is_not_replaced_by_worse_one(tmp_path, monkeypatch):
    def save_state_or_interrupt(*arguments):
        if arguments[-1].step == 2:
            raise KeyboardInterrupt
        save_state(*arguments)

    save_state = loop.save_state
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "save_state", save_state_or_interrupt)
        train_with_scores(tmp_path, [0.5, 0.9], 3)
    assert train_with_scores(tmp_path, [0.6, 0.7], 3) == 0.9


def test_non_finite_weights_do_not_replace_state(tmp_path):
    with pytest.raises(FiguregroundError, match="weights are not finite at step 1"):
        train_with_scores(tmp_path, [0.5], 1, lambda output: (output - output.detach()).sqrt())
    assert read_progress(tmp_path / "state.safetensors", create_recipe(1)).step == 0
