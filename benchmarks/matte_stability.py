"""Measure shimmer on composites with known alpha: python benchmarks/matte_stability.py MATTES BACKGROUNDS

MATTES holds image/ and matte/. Each subject drifts and sways over a panning background, in an H.264 video at 720p.
dtSSD (Erofeev et al., 2015) is the root mean square error of alpha's change between frames, times 100.
"""

import argparse
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

import figureground

WIDTH, HEIGHT, FRAME_COUNT = 1280, 720, 16


def write_composite(image_path: Path, matte_path: Path, background_path: Path, video_path: Path) -> np.ndarray:
    """Write the video, and return its (FRAME_COUNT, HEIGHT, WIDTH) float32 alpha."""
    rgba = np.dstack([cv2.imread(str(image_path)), cv2.imread(str(matte_path), cv2.IMREAD_GRAYSCALE)])
    scale = 1.05 * HEIGHT / len(rgba)
    rgba = cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    background, alphas = cv2.resize(cv2.imread(str(background_path)), (WIDTH + 2 * FRAME_COUNT, HEIGHT)), []
    with av.open(video_path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "20", "preset": "veryfast"}, width=WIDTH, height=HEIGHT)
        for index in range(FRAME_COUNT):
            matrix = cv2.getRotationMatrix2D((rgba.shape[1] / 2, HEIGHT), 1.5 * np.sin(index / 5), 1)
            matrix[0, 2] += (WIDTH - rgba.shape[1]) / 2 + 0.7 * index
            layer = cv2.warpAffine(rgba, matrix, (WIDTH, HEIGHT))
            alphas.append(alpha := layer[..., 3] / np.float32(255))
            behind = background[:, 2 * index : 2 * index + WIDTH]
            frame = cv2.blendLinear(layer[..., :3].copy(), behind.copy(), alpha, 1 - alpha)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())
    return np.stack(alphas)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matte_directory", type=Path)
    parser.add_argument("background_directory", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--count", type=int, default=6)
    args = parser.parse_args()
    model, scores = figureground.load(args.model), []
    directories = args.matte_directory / "image", args.matte_directory / "matte", args.background_directory
    with tempfile.TemporaryDirectory() as directory:
        for paths in zip(*(sorted(path.iterdir())[: args.count] for path in directories), strict=True):
            target = write_composite(*paths, video_path := Path(directory, "composite.mp4"))
            error = np.stack([result.alpha for result in model.video(video_path)]) - target
            scores.append((100 * np.sqrt(np.square(np.diff(error, axis=0)).mean((1, 2))).mean(), np.abs(error).mean()))
    print("dtSSD {:.3f}, MAD {:.4f}".format(*np.mean(scores, 0)))


if __name__ == "__main__":
    main()
