"""Conversion between probabilities and logits."""

import numpy as np


def compute_logit(probability: np.ndarray | float) -> np.ndarray:
    """Return the float32 inverse sigmoid of `probability`, clipped to [1e-4, 1 - 1e-4] so that it is finite."""
    clipped = np.clip(probability, 1e-4, 1 - 1e-4, dtype=np.float32)
    return np.log(clipped / (1 - clipped))


def compute_sigmoid(logit: np.ndarray) -> np.ndarray:
    """Convert `logit` to a probability. Unlike `exp`, `tanh` does not overflow."""
    return 0.5 + 0.5 * np.tanh(logit / 2)
