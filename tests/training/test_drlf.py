"""DRLF training: the three steps, the losses, scene synthesis and pseudo-labels."""

import cv2
import numpy as np
import pytest
import torch

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import Checkpoint
from figureground.training import losses
from figureground.training.drlf.pseudo_labels import refine_pseudo_label
from figureground.training.drlf.sample_keys import MASK_KEY, PRIOR_KEY
from figureground.training.loop import train
from figureground.training.recipe_loader import read_recipe
from figureground.training.sample_keys import DEPTH_KEY

SMALL_NETWORK = [
    "network.size=32",
    "network.encoder=plain",
    "network.widths=[8, 8, 8, 8]",
    "network.channels=[8, 8, 8, 8, 8]",
]


@pytest.fixture(scope="module")
def rgbd_directory(tmp_path_factory):
    """An RGB-D data set of rectangles that are visible only in the 16-bit depth maps."""
    root, rng = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    for index in range(30):
        mask = np.zeros((48, 64), np.uint8)
        mask[rng.integers(4, 24) :, rng.integers(4, 36) :][:20, :24] = 255
        images = {"RGB": rng.integers(256, size=(48, 64, 3), dtype=np.uint8), "GT": mask}
        for subdirectory, image in (images | {"depth": np.where(mask, 800, 3000).astype(np.uint16)}).items():
            (root / subdirectory).mkdir(exist_ok=True)
            cv2.imwrite(str(root / subdirectory / f"{index}.png"), image)
    return root


@pytest.fixture(autouse=True)
def isolate_cache(rgbd_directory, monkeypatch):
    monkeypatch.setenv("FIGUREGROUND_CACHE", str(rgbd_directory.parent / "drlf-cache"))


def create_task(name, *overrides):
    task_type, recipe = read_recipe(name, [*SMALL_NETWORK, "batch=4", *overrides])
    return task_type(recipe, torch.device("cpu"))


def test_paper_recipe_has_22_weighted_losses(rgbd_directory, monkeypatch):
    monkeypatch.setattr(losses, "compute_bce_loss", lambda *_: 1)
    task = create_task("drlf-paper-joint", f"pairs={rgbd_directory}")
    loss_terms = task(task.sample_batch(np.random.default_rng(0)))
    assert len(loss_terms) == 22 and loss_terms.pop("result") == 1
    assert {(name[:2], weight) for name, weight in loss_terms.items()} == {
        *(("A1", 0.6), ("A2", 0.7), ("A3", 0.8), ("A4", 0.9)),
        *(("F1", 0.9), ("F2", 0.9), ("F3", 0.9)),
    }


@pytest.mark.parametrize(
    "overrides, expected_groups",
    [
        (["chain_weight=0", "stream_weights=[0, 0, 0, 0]"], "r"),
        (["chain_weight=0"], "rA"),
        (["stream_weights=[0, 0, 0, 0]"], "rF"),
    ],
)
def test_zero_weight_omits_loss_group(rgbd_directory, overrides, expected_groups):
    task = create_task("drlf-paper-joint", f"pairs={rgbd_directory}", *overrides)
    assert {name[0] for name in task(task.sample_batch(np.random.default_rng(0)))} == set(expected_groups)


def test_three_steps_learn_subject_visible_only_in_depth(rgbd_directory, tmp_path):
    start_override, metadata_by_step = [], {}
    for step, step_count in {"colour": 2, "streams": 10, "joint": 35}.items():
        overrides = [
            *SMALL_NETWORK,
            f"pairs={rgbd_directory}",
            f"steps={step_count}",
            "batch=5",
            "optimiser=muon",
            "rate=0.02",
            "power=1",
        ]
        path = train(*read_recipe(f"drlf-paper-{step}", overrides + start_override), tmp_path / step, "cpu")
        start_override, metadata_by_step[step] = [f"start={path}"], Checkpoint(path).metadata
    assert [(metadata.config["streams"][0], metadata.config["fusion"]) for metadata in metadata_by_step.values()] == [
        ("RGB", "concatenation"),
        ("DGB", "concatenation"),
        ("DGB", "D"),
    ]
    assert metadata_by_step["joint"].scores["held-out J"] > 0.6
    assert metadata_by_step["joint"].training_data == [rgbd_directory.name]


def test_start_checkpoint_initializes_streams(rgbd_directory, tmp_path):
    first = create_task("drlf-paper-colour", f"pairs={rgbd_directory}")
    first.checkpointer.save_checkpoint(path := tmp_path / "first.safetensors", {})
    second = create_task("drlf-paper-joint", f"pairs={rgbd_directory}", f"start={path}")
    for saved, loaded in zip(first.network.streams.parameters(), second.network.streams.parameters(), strict=True):
        assert torch.equal(saved.half().float(), loaded)


def test_synthetic_scenes_are_deterministic_and_do_not_leak_target(rgbd_directory):
    task = create_task(
        "drlf-streams", f"stills={rgbd_directory}", f"pairs={rgbd_directory}", "batch=150", "camouflage_share=0.2"
    )
    batch, repeated_batch = (task.sample_batch(np.random.default_rng(1)) for _ in range(2))
    assert all(torch.equal(batch[key], repeated_batch[key]) for key in batch)
    assert batch[PRIOR_KEY].isfinite().all() and 0 <= batch[DEPTH_KEY].min() <= batch[DEPTH_KEY].max() <= 1
    # If a depth threshold always reproduced the mask, the network would learn only that shortcut.
    depth_masks = [(batch[DEPTH_KEY][:, None] > threshold).float() for threshold in np.linspace(0.1, 0.9, 9)]
    best_iou = torch.stack(
        [losses.compute_soft_iou(mask, batch[MASK_KEY][:, None] / 255) for mask in depth_masks]
    ).amax(0)
    assert (best_iou < 0.6).float().mean() > 0.15 and (best_iou > 0.8).float().mean() > 0.15


def test_refine_pseudo_label_corrects_or_discards_mask():
    depth, prior = np.zeros((2, 64, 64), np.float32)
    depth[16:48, 16:48], prior[16:48, 16:48] = 1, 0.999
    prior[16:24, 16:32], prior[52:60, 4:12] = 0.4, 0.6
    mask = refine_pseudo_label(prior, depth)
    assert mask[20, 24] > 127 > mask[56, 8]
    assert refine_pseudo_label(prior, 1 - depth) is None
    assert refine_pseudo_label(np.zeros_like(prior), depth) is None


@pytest.mark.parametrize(
    "overrides, message",
    [
        ([], "pairs=DIRECTORY .* is required"),
        (["network.stream=RGB"], "network.stream: unknown key"),
        (['network.streams=["RGB"]'], "fusion must be .concatenation."),
        (["result_weight=0", "chain_weight=0", "stream_weights=[0, 0, 0, 0]"], "must be non-zero, got all 0"),
    ],
)
def test_task_rejects_invalid_recipe(overrides, message):
    with pytest.raises(FiguregroundError, match=message):
        create_task("drlf-paper-joint", *overrides)


def test_pairs_test_excludes_samples(rgbd_directory):
    with pytest.raises(FiguregroundError, match=r"with depth maps .* got 0"):
        create_task("drlf-paper-joint", f"pairs={rgbd_directory}", f"pairs_test={rgbd_directory / 'GT'}")
