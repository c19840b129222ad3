"""Write the mattes of MediaPipe's selfie segmenter: python benchmarks/mediapipe_mattes.py IMAGES OUT

`figureground evaluate --predictions OUT` scores them. Run this in an environment of its own, with mediapipe==0.10.21.
"""

import sys
from pathlib import Path

import cv2
from mediapipe.python.solutions.selfie_segmentation import SelfieSegmentation


def main() -> None:
    image_directory, output_directory = map(Path, sys.argv[1:])
    output_directory.mkdir(parents=True)
    with SelfieSegmentation(model_selection=0) as segmenter:
        for path in sorted(image_directory.iterdir()):
            alpha = segmenter.process(cv2.imread(str(path))[..., ::-1].copy()).segmentation_mask
            cv2.imwrite(str(output_directory / f"{path.stem}.png"), cv2.convertScaleAbs(alpha, alpha=255))


if __name__ == "__main__":
    main()
