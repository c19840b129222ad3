"""COCO run-length encoding (RLE) of masks."""

from collections.abc import Sequence

import cv2
import numpy as np


def encode_rle(mask: np.ndarray) -> dict[str, object]:
    """Encode an (H, W) bool `mask` in the compressed form that `pycocotools.mask.decode` reads."""
    column_major = cv2.transpose(mask.view(np.uint8)).ravel()
    transitions = np.flatnonzero(column_major[1:] != column_major[:-1]) + 1
    # The first run counts background pixels, so it has length 0 if the first pixel is foreground.
    run_lengths = np.diff([0] * (1 + int(column_major[0])) + transitions.tolist() + [mask.size])
    run_lengths[3:] -= run_lengths[1:-2].copy()
    return {"size": list(mask.shape), "counts": "".join(map(_encode_varint, run_lengths.tolist()))}


def decode_rle(counts: str | Sequence[int], height: int, width: int) -> np.ndarray:
    """Decode compressed or plain run lengths to an (H, W) bool mask. Raise `ValueError` if they are malformed."""
    run_lengths = _decode_run_lengths(counts) if isinstance(counts, str) else counts
    if not all(type(length) is int and length >= 0 for length in run_lengths) or sum(run_lengths) != height * width:
        raise ValueError(f"counts must be run lengths that add up to the {height * width} pixels of size")
    is_foreground = np.resize([False, True], len(run_lengths))
    return np.repeat(is_foreground, run_lengths).reshape(width, height).T


def _decode_run_lengths(text: str) -> list[int]:
    run_lengths: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or shift > 60:
            raise ValueError("counts is not in COCO's compressed encoding")
        value, shift = value | (code % 32) << shift, shift + 5
        if code < 32:
            value -= (1 << shift) if code >= 16 else 0
            run_lengths.append(value + (run_lengths[-2] if len(run_lengths) > 2 else 0))
            value = shift = 0
    return run_lengths


def _encode_varint(value: int) -> str:
    """Encode a signed `value` five bits per character, least significant first; bit 6 marks continuation."""
    text = ""
    while not -16 <= value < 16:
        text += chr(48 + 32 + value % 32)
        value >>= 5
    return text + chr(48 + value % 32)
