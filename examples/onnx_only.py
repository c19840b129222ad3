"""Segment an image or a video with exported graphs, using only ONNX Runtime, OpenCV and NumPy.

figureground export -o onnx
python onnx_only.py onnx image.jpg masks
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

graph_directory, input_path, output_directory = (Path(argument) for argument in sys.argv[1:])
session = onnxruntime.InferenceSession(graph_directory / "still-320.onnx")


def predict_probability(rgb: np.ndarray, coarse_map: np.ndarray | None = None) -> np.ndarray:
    """Return the (H, W) float32 probability for an (H, W, 3) uint8 image. `coarse_map` is an optional mask prompt."""
    size = session.get_inputs()[0].shape[1]
    prompt = np.zeros((1, 2, size // 4, size // 4), np.float32)
    if coarse_map is not None:
        prompt[0, 0] = 2 * cv2.resize(coarse_map, prompt.shape[2:], interpolation=cv2.INTER_AREA) - 1
    image = cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA)[None]
    return cv2.resize(session.run(["static"], {"picture": image, "hint": prompt})[0][0], rgb.shape[1::-1])


def segment_image(rgb: np.ndarray) -> np.ndarray:
    """Return an (H, W) 0/255 mask from a full-frame pass and a crop pass around the subject."""
    coarse_map, mask = predict_probability(rgb), np.zeros(rgb.shape[:2], np.uint8)
    x, y, width, height = cv2.boundingRect((coarse_map > 0.4).astype(np.uint8))
    if width:
        margin = max(width, height) // 6
        crop = np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]
        mask[crop] = 255 * (predict_probability(rgb[crop], coarse_map[crop]) > 0.5)
    return mask


output_directory.mkdir(exist_ok=True)
capture, frame_index = cv2.VideoCapture(str(input_path)), 0
while (frame := capture.read()[1]) is not None:
    cv2.imwrite(str(output_directory / f"{frame_index:05}.png"), segment_image(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)))
    frame_index += 1
