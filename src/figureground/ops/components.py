"""Selection of a mask's connected components."""

import cv2
import numpy as np


def select_seeded_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the components of an (h, w) bool `mask` that contain one of `seeds`, a bool subset of `mask`.

    Returns `mask` itself if it has one component or there is no seed.
    """
    label_count, labels = cv2.connectedComponents(mask.view(np.uint8))
    if label_count <= 2 or not seeds.any():
        return mask
    return np.take(np.bincount(labels[seeds], minlength=label_count) > 0, np.asarray(labels, np.int32))
