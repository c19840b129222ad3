"""Find the training images that a test set also contains: python benchmarks/find_overlap.py TRAIN OUT TEST [TEST ...]

TRAIN and each TEST are directories of images. OUT receives an empty file named after each training image that has a
near duplicate, which is the form that the recipe keys `depth_test` and `pairs_test` read.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

MIN_CORRELATION = 0.96
"""Low enough to match the two views of a stereo pair."""


def compute_descriptors(paths: list[Path]) -> np.ndarray:
    """Return (N, 256): each image as a 16x16 grayscale thumbnail with zero mean and unit norm."""
    images = (cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_2) for path in paths)
    thumbnails = np.stack([cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).ravel() for image in images])
    centered = thumbnails - thumbnails.mean(1, keepdims=True)
    return centered / (np.linalg.norm(centered, axis=1, keepdims=True) + 1e-6)


def main() -> None:
    training_directory, output_directory, *test_directories = map(Path, sys.argv[1:])
    training_paths = sorted(training_directory.iterdir())
    test_paths = [path for directory in test_directories for path in directory.iterdir()]
    correlations = (compute_descriptors(training_paths) @ compute_descriptors(test_paths).T).max(1)
    output_directory.mkdir(parents=True)
    for index in np.flatnonzero(correlations > MIN_CORRELATION):
        (output_directory / training_paths[index].name).touch()
    print(f"{np.count_nonzero(correlations > MIN_CORRELATION)} of {len(training_paths)} images are in a test set")


if __name__ == "__main__":
    main()
