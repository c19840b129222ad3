"""Runs a task on Accelerate, which handles devices, mixed precision and distributed training."""

import logging
import math
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import Checkpoint
from figureground.run_warnings import report_warning
from figureground.runtime.device import select_device
from figureground.training.optimizers import compute_learning_rate, create_optimizer
from figureground.training.recipe import Recipe
from figureground.training.state import TrainingProgress, load_state, read_progress, resolve_split_method, save_state
from figureground.training.task import Batch, Task

log = logging.getLogger(__name__)


class StepDataset(Dataset[Batch]):
    """Maps a step to its batch, using a generator seeded by `seed`, the step and `process_index`."""

    def __init__(self, task: Task, seed: int, process_index: int) -> None:
        self.sample_batch, self.seed, self.process_index = task.sample_batch, seed, process_index

    def __getitem__(self, step: int) -> Batch:
        return self.sample_batch(np.random.default_rng([self.seed, step, self.process_index]))


def train(
    task_type: type[Task], recipe: Recipe, output_directory: Path, device: str = "auto", overwrite: bool = False
) -> Path:
    """Train into `output_directory`, resuming any run in it, and return the path of the best checkpoint."""
    state_path, checkpoint_path = output_directory / "state.safetensors", output_directory / "model.safetensors"
    if checkpoint_path.exists() and not state_path.exists() and not overwrite:
        raise FiguregroundError(f"{checkpoint_path} exists: choose another directory, or pass --overwrite")
    recipe = resolve_split_method(recipe, None if overwrite else state_path)
    progress = TrainingProgress() if overwrite else read_progress(state_path, recipe)
    accelerator = Accelerator(
        cpu=select_device(device) == "cpu",
        mixed_precision=recipe.precision,
        dynamo_backend="inductor" if recipe.compile else "no",
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=True),
            # The other processes wait while the main process populates the sample caches.
            InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=12)),
        ],
    )
    torch.manual_seed(recipe.seed)
    with accelerator.local_main_process_first():
        task = task_type(recipe, accelerator.device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model, optimizer = accelerator.prepare(task, create_optimizer(task, recipe))
    if progress.step:
        load_state(state_path, task, optimizer)
        log.info("resuming at step %d of %d", progress.step, recipe.step_count)
    writer = (
        SummaryWriter(output_directory / "tensorboard", purge_step=progress.step + 1)
        if accelerator.is_main_process
        else None
    )
    if writer and not progress.step:
        save_state(state_path, recipe, task, optimizer, progress)

    step_indices = range(progress.step, recipe.step_count)
    dataset = StepDataset(task, recipe.seed, accelerator.process_index)
    pin_memory = accelerator.device.type == "cuda"
    loader = DataLoader(
        dataset, batch_size=None, sampler=step_indices, num_workers=recipe.worker_count, pin_memory=pin_memory
    )
    loss_history, start_time = [], time.monotonic()
    for step, batch in enumerate(loader, progress.step + 1):
        model.train()
        for group in optimizer.param_groups:
            group["lr"] = compute_learning_rate(step - 1, recipe)
        losses = model(send_to_device(batch, accelerator.device))
        total_loss = torch.stack(list(losses.values())).sum()
        loss_history.append(total_loss.item())
        if not np.isfinite(loss_history[-1]):
            raise FiguregroundError(
                f"the loss is {loss_history[-1]} at step {step}: lower the learning rate (rate={recipe.learning_rate})"
            )
        accelerator.backward(total_loss)
        accelerator.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        if not writer:
            continue
        for name, loss in losses.items():
            writer.add_scalar(f"loss/{name}", loss.item(), step)
        progress = progress._replace(step=step)
        previous_best_score = progress.best_score
        is_validation_step = step % recipe.validate_every == 0 or step == recipe.step_count
        is_save_step = step % recipe.save_every == 0 or step == recipe.step_count
        if (is_validation_step or is_save_step) and not all(weight.isfinite().all() for weight in task.parameters()):
            raise FiguregroundError(
                f"the weights are not finite at step {step}: lower the learning rate (rate={recipe.learning_rate})"
            )
        if is_validation_step:
            progress = _validate_and_save(task, progress, writer, checkpoint_path)
        if is_save_step or progress.best_score != previous_best_score:
            save_state(state_path, recipe, task, optimizer, progress)
            seconds_per_step = (time.monotonic() - start_time) / len(loss_history)
            log.info(
                "step %d of %d: loss %.4f, %.2f s per step",
                step,
                recipe.step_count,
                np.mean(loss_history),
                seconds_per_step,
            )
            loss_history, start_time = [], time.monotonic()
    if writer:
        writer.close()
    accelerator.wait_for_everyone()
    accelerator.end_training()
    return checkpoint_path


def _validate_and_save(
    task: Task, progress: TrainingProgress, writer: SummaryWriter, checkpoint_path: Path
) -> TrainingProgress:
    """Validate the task, log the result, and save a checkpoint if its first score is the best so far."""
    with torch.no_grad():
        scores, preview = task.eval().validate()
    log.info(
        "step %d, validation: %s", progress.step, ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
    )
    for name, value in scores.items():
        writer.add_scalar(f"held_out/{name}", value, progress.step)
    writer.add_image("held_out", preview, progress.step, dataformats="HWC")
    name, score = next(iter(scores.items()))
    best_score = progress.best_score
    if best_score is not None:
        # A run that stopped between saving the checkpoint and the state resumes with an outdated best score.
        with suppress(FiguregroundError, KeyError):
            best_score = max(best_score, Checkpoint(checkpoint_path).metadata.scores[f"held-out {name}"])
    if not math.isfinite(score):
        outcome = f"{checkpoint_path} is kept" if checkpoint_path.exists() else "the checkpoint is saved without scores"
        report_warning("invalid_score", f"the validation {name} is {score} at step {progress.step}: {outcome}")
        if not checkpoint_path.exists():
            task.checkpointer.save_checkpoint(checkpoint_path, {})
        return progress
    if best_score is not None and score < best_score:
        return progress._replace(best_score=best_score)
    task.checkpointer.save_checkpoint(checkpoint_path, scores)
    return progress._replace(best_score=score)
