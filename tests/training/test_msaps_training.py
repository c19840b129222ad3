"""Trains each MS-APS task with a tiny network on a generated data set."""

import subprocess
import sys
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
from fakes import draw_scene, draw_scene_mask
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import figureground
from figureground import FiguregroundError
from figureground.models.specs import open_checkpoint
from figureground.runtime.torch_backend import TorchBackend
from figureground.training.loop import train
from figureground.training.msaps.stages import MsapsStages
from figureground.training.optimizers import compute_learning_rate
from figureground.training.recipe_loader import RECIPE_DIRECTORY, read_recipe
from figureground.training.tasks.static import StaticTask

TINY_RECIPE = """
extends = "base-static"
pretrained = false
steps = 6
batch = 2
warmup = 0
views = 0
clip_views = 0
save_every = 2
held_out_clips = []
[network]
encoder = "test_resnet"
size = 64
look_size = 64
flow_size = 32
saliency_widths = [8, 8, 8, 8]
depth_widths = [8, 8]
fusion_widths = [8, 8]
attention = 1
"""
SHORT_RUN = ["steps=3", "batch=2", "real_views=4", "synthetic_views=4", "held_out_views=2", "held_out_clips=[]"]


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """The current directory, with images/, portraits/, pets/, rooms/, videos/, flows/ and tiny.toml."""
    root = tmp_path_factory.mktemp("training")
    for index in range(12):
        bgr, mask = draw_scene(index)[..., ::-1], draw_scene_mask(index).astype(np.uint8) * 255
        frame_name = f"{'ab'[index // 6]}/{index % 6:05}"
        images = {
            f"images/RGB/{index}": bgr,
            f"images/GT/{index}": mask,
            f"images/depth/{index}": 255 - mask // 2,
            f"portraits/image/{index}": bgr,
            f"portraits/matte/{index}": mask,
            f"pets/image/{index}": bgr,
            f"pets/trimap/{index}": np.select([mask > 0, np.roll(mask, 3, 1) > 0], [1, 3], 2).astype(np.uint8),
            f"rooms/{index}": bgr[:, 120:],
            f"videos/frames/{frame_name}": bgr,
            f"videos/masks/{frame_name}": mask,
        }
        for name, image in images.items():
            (path := root / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), image)
        (path := root / f"flows/{frame_name}.flo").parent.mkdir(parents=True, exist_ok=True)
        cv2.writeOpticalFlow(str(path), np.dstack([mask / 255 * 4, 0 * mask]).astype(np.float32))
    (root / "tiny.toml").write_text(TINY_RECIPE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("FIGUREGROUND_CACHE", str(root / "cache"))
        monkeypatch.chdir(root)
        yield root


def train_recipe(recipe_name, output_directory, *overrides):
    return train(*read_recipe(recipe_name, ["stills=images", "clips=videos", *overrides]), output_directory, "cpu")


@pytest.fixture(scope="module")
def static_checkpoint(working_directory):
    return train_recipe("tiny.toml", working_directory / "static", "depth=images")


@pytest.fixture(scope="module")
def motion_checkpoint(working_directory, static_checkpoint):
    return train_recipe("base-motion", working_directory / "motion", f"start={static_checkpoint}", *SHORT_RUN)


def find_changed_stages(old_path, new_path):
    old, new = load_file(old_path), load_file(new_path)
    return {key.split(".")[0] for key in new if key not in old or not torch.equal(old[key], new[key])}


def test_each_stage_preserves_earlier_stages_and_final_checkpoint_runs(
    working_directory, static_checkpoint, motion_checkpoint
):
    output_directory = working_directory / "selector"
    selector_checkpoint = train_recipe("base-selector", output_directory, f"start={motion_checkpoint}", *SHORT_RUN)
    assert find_changed_stages(static_checkpoint, motion_checkpoint) == {"motion"}
    assert find_changed_stages(motion_checkpoint, selector_checkpoint) == {"selector"}
    assert list((output_directory / "tensorboard").iterdir())
    results = list(figureground.load(selector_checkpoint).video(working_directory / "videos/frames/a"))
    assert [result.mask.shape for result in results] == [(128, 160)] * 6


def test_everyday_recipes_train_all_stages_with_optional_datasets(working_directory):
    overrides = ["portraits=portraits", "backgrounds=rooms"]
    static_overrides = ["depth=images", "pets=pets", "labelled_share=0.2", "portrait_fraction=0.3", "pet_fraction=0.5"]
    paths = [train_recipe("tiny.toml", working_directory / "stage-1", *overrides, *static_overrides)]
    for name in ("everyday-motion", "everyday-selector"):
        stage_overrides = [f"start={paths[-1]}", *SHORT_RUN]
        paths.append(train_recipe(name, working_directory / name, *overrides, *stage_overrides))
    assert [find_changed_stages(*pair) for pair in pairwise(paths)] == [{"motion"}, {"selector"}]
    checkpoint, weights = open_checkpoint(paths[-1]), load_file(paths[-1])
    assert checkpoint.metadata.split_method == "hash"
    assert weights["selector.overall.1.weight"].shape == (64, 20)
    # The PyTorch backend runs the same graphs as the default one, without compiling them.
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("figureground.segment.assembly.create_backend", lambda _: TorchBackend("cpu"))
        results = list(figureground.load(checkpoint.path).video(working_directory / "videos/frames/a"))
    assert [result.mask.shape for result in results] == [(128, 160)] * 6
    assert all(0 < result.score < 1 and np.isfinite(result.sources.motion).all() for result in results)


@pytest.mark.parametrize("train_adapter", [True, False])
def test_adapter_is_frozen_unless_train_adapter_is_set(train_adapter):
    overrides = ["stills=a", "depth=a", f"train_adapter={train_adapter}"]
    stages = MsapsStages(read_recipe("base-adapter-static", overrides)[1], ("static",), torch.device("cpu"))
    encoder = stages.network.static.encoder
    assert {parameter.requires_grad for parameter in encoder.adapter.parameters()} == {train_adapter}
    assert {parameter.requires_grad for parameter in encoder.project.parameters()} == {True}


def test_training_updates_and_stores_the_adapter(working_directory):
    overrides = ["depth=images", "steps=1", "network.encoder=dinov2-small", "network.adapter_rank=1"]
    path = train_recipe("tiny.toml", working_directory / "adapter", *overrides, "train_adapter=true")
    assert all(load_file(path)[f"static.encoder.adapter.up.{index}"].any() for index in range(6))


def test_train_adapter_requires_an_adapter(working_directory):
    with pytest.raises(FiguregroundError, match=r"train_adapter=true requires .* network\.adapter_rank=0"):
        train_recipe("tiny.toml", working_directory / "no-adapter", "depth=images", "train_adapter=true")


def test_static_task_reaches_minimum_validation_iou(working_directory):
    overrides = ["depth=images", "steps=50", "rate=0.02", "augmentation=paper"]
    checkpoint_path = train_recipe("tiny.toml", working_directory / "longer", *overrides)
    assert open_checkpoint(checkpoint_path).metadata.scores["held-out J"] > 0.6


def test_distillation_reduces_feature_loss_and_preserves_frozen_modules(working_directory, static_checkpoint):
    overrides = ["task=pupil", f"teacher={static_checkpoint}", 'frozen=["conv1", "bn1"]', "steps=40", "rate=0.02"]
    task_type, recipe = read_recipe("tiny.toml", ["stills=images", "depth=images", *overrides])
    student = open_checkpoint(train(task_type, recipe, working_directory / "student", "cpu"))
    events = EventAccumulator(str(working_directory / "student/tensorboard")).Reload()
    first_loss, *_, last_loss = (event.value for event in events.Scalars("loss/teacher's features"))
    assert last_loss < 0.9 * first_loss
    weights = load_file(student.path)
    assert not weights["static.encoder.network.bn1.bias"].any()
    assert weights["static.encoder.network.layer1.0.bn1.bias"].any()


def test_finetune_updates_both_predictors(working_directory, motion_checkpoint):
    finetuned = train_recipe("finetune", working_directory / "finetuned", f"start={motion_checkpoint}", *SHORT_RUN)
    assert find_changed_stages(motion_checkpoint, finetuned) == {"static", "motion"}


def test_precomputed_flow_is_flipped_with_the_image(working_directory, static_checkpoint):
    overrides = [f"start={static_checkpoint}", "clips=videos", "flows=flows", *SHORT_RUN, "real_views=0"]
    task_type, recipe = read_recipe("base-motion", overrides)
    sampler, directions = task_type(recipe, torch.device("cpu")).sampler, set()
    for seed in range(8):
        rng = np.random.default_rng(seed)
        sample = sampler.sample_factory.create_real_sample(sampler.train_videos[0], rng, "paper")
        mask = cv2.resize(sample["mask"], (32, 32)) > 200
        columns = np.nonzero(mask)[1]
        is_unflipped = columns.mean() < np.ptp(columns) / 2 + columns.min()  # The subject's centroid is left of center.
        directions.add((bool(is_unflipped), bool(sample["flow"][0][mask].mean() > 0)))
    assert directions == {(True, True), (False, False)}


def test_interrupted_run_resumes_to_identical_weights(working_directory, static_checkpoint, monkeypatch):
    sample_batch, call_count = StaticTask.sample_batch, 0
    output_directory = working_directory / "interrupted"

    def interrupt_fourth_call(task, rng):
        nonlocal call_count
        call_count += 1
        if call_count == 4:
            raise KeyboardInterrupt
        return sample_batch(task, rng)

    monkeypatch.setattr(StaticTask, "sample_batch", interrupt_fourth_call)
    with pytest.raises(KeyboardInterrupt):
        train_recipe("tiny.toml", output_directory, "depth=images")
    assert find_changed_stages(static_checkpoint, train_recipe("tiny.toml", output_directory, "depth=images")) == set()
    assert call_count == 4 + 4
    with pytest.raises(FiguregroundError, match=r"a run with rate=0\.004 \(got 1\.0\)"):
        train_recipe("tiny.toml", output_directory, "depth=images", "rate=1")


def test_distributed_training_combines_gradients_of_two_processes(working_directory, static_checkpoint):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["-m", "figureground", "train", "tiny.toml", "stills=images", "depth=images", "clips=videos"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        subprocess.run([*torchrun, *command, "-o", "distributed", "--device", "cpu"], check=True, timeout=300)
    # Process 0 gets the samples of a single-process run, so any difference comes from process 1's gradients.
    single_process_weight, distributed_weight = (
        load_file(path)["static.hint.weight"]
        for path in (static_checkpoint, working_directory / "distributed/model.safetensors")
    )
    assert (single_process_weight - distributed_weight).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("stpes=3", "stpes: unknown key"),
        ("learning_rate=0.1", "learning_rate: unknown key"),
        ("network.isma=false", "network.isma: unknown key"),
        ('network.sources=["smell"]', "network.sources"),
        ("steps=many", "steps: .*integer"),
        ("steps", "key=value"),
        ('held_out_clips=["z"]', "held_out_clips must name .* got z"),
    ],
)
def test_invalid_override_is_named_in_the_error(working_directory, override, expected_message):
    with pytest.raises(FiguregroundError, match=expected_message):
        train_recipe("tiny.toml", working_directory / "invalid", "depth=images", override)
    assert not (working_directory / "invalid").exists()


def test_stage_requires_earlier_stages(working_directory, static_checkpoint):
    with pytest.raises(FiguregroundError, match="motion stage first"):
        train_recipe("base-selector", working_directory / "missing-stage", f"start={static_checkpoint}")


@pytest.mark.parametrize(
    "name",
    sorted(
        path.stem
        for path in RECIPE_DIRECTORY.glob("*.toml")
        if not path.stem.startswith(("drlf", "matting", "interpolation"))
    ),
)
def test_built_in_recipes_are_valid(name):
    _, recipe = read_recipe(name, ["stills=a", "clips=b", *["depth=c"] * name.endswith(("static", "taught"))])
    final_rate, peak_rate = (
        compute_learning_rate(step, recipe) for step in (recipe.step_count - 1, recipe.warmup_steps)
    )
    assert 0 < final_rate < peak_rate <= recipe.learning_rate


def test_paper_learning_rate_schedule_is_polynomial():
    _, recipe = read_recipe("msaps-paper-motion", ["clips=a"])
    assert compute_learning_rate(recipe.step_count // 2, recipe) == pytest.approx(0.005 * 0.5**0.9)


@pytest.mark.parametrize(("boundary_features", "is_reused"), [(True, True), (False, False)])
def test_selector_weights_are_reused_only_if_its_features_are_unchanged(boundary_features, is_reused):
    overrides = ["start=fast", "clips=a", f"network.boundary_features={boundary_features}"]
    stages = MsapsStages(read_recipe("base-selector", overrides)[1], ("selector",), torch.device("cpu"))
    assert (stages.network.selector.global_head[0].num_batches_tracked > 0) == is_reused
