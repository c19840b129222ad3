"""Prompt encoding for stage 1.

For an input of size S, an encoded prompt is (2, S/4, S/4) float32: a mask channel and a box channel. Each is +1 inside
the subject and -1 outside it, or all 0 if unused.
"""

import numpy as np

from figureground.ops.resize import resize_image


def encode_empty_prompt(input_size: int) -> np.ndarray:
    """Encode no prompt, so that the network selects the subject."""
    return np.zeros((2, input_size // 4, input_size // 4), np.float32)


def encode_mask_prompt(input_size: int, probability: np.ndarray) -> np.ndarray:
    """Encode a coarse (h, w) `probability` map that covers the input."""
    prompt = encode_empty_prompt(input_size)
    prompt[0] = 2 * resize_image(probability, input_size // 4, input_size // 4) - 1
    return prompt


def encode_box_prompt(input_size: int, box: np.ndarray) -> np.ndarray:
    """Encode `box`: (left, top, right, bottom) as fractions of the input size."""
    prompt = encode_empty_prompt(input_size)
    left, top, right, bottom = box * (input_size // 4)
    indices = np.arange(input_size // 4)
    row_coverage, column_coverage = (
        (end - indices).clip(0, 1) - (start - indices).clip(0, 1) for start, end in ((top, bottom), (left, right))
    )
    prompt[1] = 2 * np.outer(row_coverage, column_coverage) - 1
    return prompt
