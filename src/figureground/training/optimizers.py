"""Optimizers and the learning rate schedule."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from figureground.training.recipe import Recipe


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum (Jordan et al., 2024) for the groups marked `matrices`, and AdamW for the rest.

    `torch.optim.Muon` rejects convolution weights and computes in bfloat16, which most CPUs emulate slowly.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)  # Matrices of one shape are orthogonalized as a batch.
            for weight in group["params"] if group.get("matrices") else ():
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                directions = torch.stack([self._update_momentum(weight) for weight in weights])
                updates = _orthogonalize_matrices(directions.flatten(2))
                # This scale matches the RMS of AdamW's updates, so that both use one learning rate.
                step_size = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=step_size)
                    weight.grad = None
        super().step()

    def _update_momentum(self, weight: Tensor) -> Tensor:
        """Update the momentum of `weight`, and return its Nesterov direction."""
        assert weight.grad is not None
        if not (state := self.state[weight]):
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))  # AdamW's loader expects a step.
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.07), 0.93)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move each matrix's singular values toward 1 with five Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


def create_optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Build the recipe's optimizer. A training state stores its state by parameter index, so the order is fixed."""
    parameters = [weight for weight in module.parameters() if weight.requires_grad]
    weights = [weight for weight in parameters if weight.ndim > 1]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in weights if min(weight.shape[:2]) >= 8], "matrices": True},
        {"params": [weight for weight in weights if min(weight.shape[:2]) < 8]},
        {"params": [weight for weight in parameters if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.learning_rate, momentum=0.9, weight_decay=recipe.weight_decay)
    optimizer_type = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
    return optimizer_type(groups, recipe.learning_rate, betas=(0.9, 0.98), weight_decay=recipe.weight_decay)


def compute_learning_rate(step: int, recipe: Recipe) -> float:
    """Return the learning rate at the zero-based `step`: a linear warm-up multiplied by a polynomial decay."""
    warmup_factor = min(1, (step + 1) / (recipe.warmup_steps + 1))
    return recipe.learning_rate * warmup_factor * (1 - step / recipe.step_count) ** recipe.schedule_power
