"""The calls to SAM 2.1's four graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from figureground.models.configs.sam import (
    MEMORY_SLOT_COUNT,
    POINTER_SLOT_COUNT,
    PROMPT_SLOT_COUNT,
    TRACKER_INPUT_SIZE,
    PointLabel,
)
from figureground.ops.components import select_seeded_components
from figureground.ops.logit import compute_sigmoid
from figureground.ops.resize import resize_image
from figureground.runtime.session_cache import SessionCache
from figureground.segment.prompted.instances import (
    MAP_SIZE,
    compute_bounds,
    contains_point,
    resample_instance,
    resample_map,
)
from figureground.segment.roi import WIDE_ROI_MARGIN, expand_with_margin
from figureground.structures import Box, Corners, Instance, Point

LOGIT_SIZE = TRACKER_INPUT_SIZE // 4
MASK_PROMPT_LOGIT = 10.0
"""A mask prompt's logit is this value inside the mask, and its negative outside."""

LabeledPoint = tuple[Point, PointLabel]


class Encoding(NamedTuple):
    """The image encoder's outputs for the region `roi` of a frame."""

    roi: Box
    features: dict[str, np.ndarray]


class Candidate(NamedTuple):
    """One of the decoder's masks.

    Attributes:
        roi: The region that `logit` covers.
        logit: (LOGIT_SIZE, LOGIT_SIZE) float32.
        iou: The predicted IoU with the true mask.
        presence: The logit of the probability that the object is visible.
        pointer: The object pointer, a vector that identifies the object to memory attention.
    """

    roi: Box
    logit: np.ndarray
    iou: float
    presence: float
    pointer: np.ndarray

    @property
    def stability(self) -> float:
        """The mask's area at a logit of 1, relative to that at -1. It is low for a speckled mask."""
        return int(np.count_nonzero(self.logit > 1)) / max(1, int(np.count_nonzero(self.logit > -1)))

    def contains_point(self, point: Point) -> bool:
        """Return whether the mask covers `point`, in frame pixels."""
        return contains_point(Instance(self.roi, self.logit + 0.5), point)

    def compute_component_bounds(self, point: Point) -> Corners | None:
        """Return the bounds in frame pixels of the mask's component at `point`, or of all if it covers no `point`."""
        roi, seed = self.roi, np.zeros(self.logit.shape, bool)
        position = np.array([(point[1] - roi.top) / roi.height, (point[0] - roi.left) / roi.width])
        seed[tuple((position * LOGIT_SIZE).astype(int).clip(0, LOGIT_SIZE - 1))] = True
        mask = self.logit > 0
        bounds = compute_bounds(Instance(roi, select_seeded_components(mask, seed & mask).astype(np.float32)))
        return None if bounds is None else tuple(bounds.tolist())

    def create_instance(self, instance_id: int, rgb: np.ndarray) -> Instance | None:
        """Return the instance on an ROI that fits its mask; None if the mask is empty."""
        if (bounds := compute_bounds(Instance(self.roi, self.logit + 0.5))) is None:
            return None
        roi = expand_with_margin(bounds, rgb.shape, WIDE_ROI_MARGIN)
        logit = resample_map(self.logit, self.roi, roi, (MAP_SIZE, MAP_SIZE), -2 * MASK_PROMPT_LOGIT)
        if logit.max() <= 0:
            return None
        image = resize_image(roi.crop(rgb), MAP_SIZE, MAP_SIZE)
        return Instance(roi, compute_sigmoid(logit), image, instance_id, self.iou)


class Memory(NamedTuple):
    """An instance in one frame, as memory attention reads it: the memory encoder's output and the object pointer."""

    features: np.ndarray
    pointer: np.ndarray


@dataclass(frozen=True)
class SamPredictor:
    """Runs SAM 2.1 tiny."""

    sessions: SessionCache

    def encode_region(self, rgb: np.ndarray, roi: Box) -> Encoding:
        """Run the image encoder on `roi`, resized to a square."""
        image = self.sessions.backend.image_ops.resize_to_square(roi.crop(rgb), TRACKER_INPUT_SIZE)
        return Encoding(roi, self.sessions.run_graph("sam-encoder", image))

    def encode_memory(self, encoding: Encoding, instance: Instance, pointer: np.ndarray) -> Memory:
        """Run the memory encoder on an instance of the encoded frame."""
        probability = resample_instance(instance, encoding.roi, TRACKER_INPUT_SIZE)
        outputs = self._run_graph("sam-memory", embedding=encoding.features["embedding"], probability=probability)
        return Memory(outputs["memory"], pointer)

    def encode_prompt_memory(self, encoding: Encoding, instance: Instance) -> Memory:
        """Like `encode_memory`, for an instance that has no object pointer."""
        mask_logit = MASK_PROMPT_LOGIT * (2 * resample_instance(instance, encoding.roi, LOGIT_SIZE) - 1)
        return self.encode_memory(encoding, instance, self.decode_masks(encoding, (), mask_logit)[0].pointer)

    def find_instance(self, encoding: Encoding, prompted: Memory, recent: Sequence[Memory]) -> Candidate:
        """Segment the instance of the `prompted` memory and the `recent` ones, which start with the newest."""
        memories = [prompted, *recent]
        # The graph has a fixed number of slots, which a short history fills by repetition.
        ages = np.arange(MEMORY_SLOT_COUNT) % len(memories)
        pointer_indices = np.arange(POINTER_SLOT_COUNT) % len(memories)
        conditioned = self._run_graph(
            "sam-attention",
            embedding=encoding.features["embedding"],
            memories=np.stack([memories[age].features for age in ages]),
            memory_ages=ages.astype(np.int64),
            pointers=np.stack([memories[index].pointer for index in pointer_indices]),
            pointer_ages=np.where(pointer_indices, pointer_indices, len(memories)).astype(np.float32),
        )["conditioned"]
        encoding = Encoding(encoding.roi, encoding.features | {"embedding": conditioned})
        return max(self.decode_masks(encoding, (), has_memory=True)[1:], key=lambda candidate: candidate.iou)

    def decode_masks(
        self,
        encoding: Encoding,
        points: Sequence[LabeledPoint],
        mask_logit: np.ndarray | None = None,
        has_memory: bool = False,
    ) -> list[Candidate]:
        """Return SAM's mask for an unambiguous prompt, then its masks of the whole object and of two parts."""
        roi = encoding.roi
        coordinates = np.zeros((PROMPT_SLOT_COUNT + 2, 2), np.float32)
        labels = np.full(len(coordinates), PointLabel.UNUSED, np.int64)
        labels[: max(len(points), 1) + 1] = PointLabel.PADDING
        for index, ((x, y), label) in enumerate(points):
            coordinates[index], labels[index] = ((x - roi.left) / roi.width, (y - roi.top) / roi.height), label
        outputs = self._run_graph(
            "sam-decoder",
            **encoding.features,
            points=coordinates.clip(0, 1),
            labels=labels,
            mask_logit=np.zeros((LOGIT_SIZE, LOGIT_SIZE), np.float32) if mask_logit is None else mask_logit,
            has_mask=np.array(mask_logit is not None, np.float32),
            has_memory=np.array(has_memory, np.float32),
        )
        return [
            Candidate(roi, logit, float(iou), float(outputs["presence"]), pointer)
            for logit, iou, pointer in zip(outputs["logits"], outputs["ious"], outputs["pointers"], strict=True)
        ]

    def _run_graph(self, graph_name: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        return self.sessions.run_session(graph_name, TRACKER_INPUT_SIZE, **inputs)
