"""A segmenter that needs no network, and synthetic scenes that it can segment."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from figureground.ops.image_ops import CPU_IMAGE_OPS
from figureground.structures import Diagnostics, Frame, InferenceSettings, Instance, IntermediateMaps, Prediction

SUBJECT_COLOR = (230, 40, 40)


def create_prediction(frame: Frame, alpha: np.ndarray) -> Prediction:
    """Wrap an (H, W) uint8 `alpha` matte as the static predictor's output."""
    probability = cv2.resize(alpha, (32, 24)).astype(np.float32) / 255
    instance = Instance.from_full_frame(probability, frame.rgb.shape)
    return Prediction(frame, (instance,), (alpha,), Diagnostics(IntermediateMaps(probability, probability)))


class FakeSegmenter:
    """Segments red pixels. Like `Segmenter`, it reads `lookahead` frames ahead unless the video is live."""

    image_ops = CPU_IMAGE_OPS

    def __init__(self, lookahead: int = 4) -> None:
        self.lookahead = lookahead
        self.settings: InferenceSettings | None = None

    def segment_image(self, frame: Frame, settings: InferenceSettings) -> Prediction:
        self.settings = settings
        alpha = cv2.inRange(frame.rgb, (150, 0, 0), (255, 110, 110))
        return create_prediction(frame, alpha if frame.alpha is None else cv2.min(alpha, frame.alpha))

    def segment_video(
        self, frames: Iterable[Frame], settings: InferenceSettings, reader: object = None
    ) -> Iterator[Prediction]:
        buffer: deque[Frame] = deque()
        for frame in frames:
            buffer.append(frame)
            if settings.live or len(buffer) > self.lookahead:
                yield self._segment_video_frame(buffer.popleft(), settings)
        while buffer:
            yield self._segment_video_frame(buffer.popleft(), settings)

    def _segment_video_frame(self, frame: Frame, settings: InferenceSettings) -> Prediction:
        prediction = self.segment_image(frame, settings)
        static = prediction.diagnostics.sources.static
        sources = IntermediateMaps(depth=static, static=static, motion=static, flow=np.dstack([4 * static, 0 * static]))
        return replace(prediction, diagnostics=Diagnostics(sources, "motion", 0.75))


def draw_scene_mask(index: int = 0, width: int = 160, height: int = 128) -> np.ndarray:
    """Return (H, W) bool: an L shape that moves right with `index`, and has no rotation or mirror symmetry."""
    mask = np.zeros((height, width), bool)
    left, top = width // 8 + 4 * index % max(width // 2, 1), height // 8
    mask[top : top + height // 2, left : left + width // 8] = True
    mask[top + 3 * height // 8 : top + height // 2, left : left + width // 4] = True
    return mask


def draw_scene(index: int = 0, width: int = 160, height: int = 128) -> np.ndarray:
    """Return (H, W, 3) uint8: `draw_scene_mask` in red, over a textured blue-green background."""
    texture = np.random.default_rng(0).integers((20, 120, 100), (60, 170, 160), (12, 12, 3), np.uint8)
    rgb = cv2.resize(texture, (width, height))
    rgb[draw_scene_mask(index, width, height)] = SUBJECT_COLOR
    return rgb
