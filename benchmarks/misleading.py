"""Write videos with uninformative flow, in DAVIS's layout: python benchmarks/misleading.py IMAGES OUT

Each is synthesized from one labeled image: a static scene, a moving camera, a moving background, or repeated frames.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from figureground.datasets.images import list_image_samples
from figureground.training.synthesis.scenes import SceneSources
from figureground.training.synthesis.videos import synthesize_video

VIDEO_COUNT, FRAME_COUNT = 40, 9
MOTION_TYPES = ("stationary", "camera", "background", "repeated")

samples, output_directory = list_image_samples(sys.argv[1]), Path(sys.argv[2])
times = range(-(FRAME_COUNT // 2), FRAME_COUNT // 2 + 1)
for video_index in range(VIDEO_COUNT):
    motion_type = MOTION_TYPES[video_index % len(MOTION_TYPES)]
    frames = synthesize_video(SceneSources(samples), np.random.default_rng([1, video_index]), motion_type, times)
    for frame_index, (rgb, mask) in enumerate(frames):
        images = {"JPEGImages": rgb[..., ::-1], "Annotations": 255 * (mask > 127).astype(np.uint8)}
        for subdirectory, image in images.items():
            path = output_directory / subdirectory / f"{motion_type}-{video_index:02}" / f"{frame_index:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), image)
