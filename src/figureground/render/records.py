"""A prediction as data: its instances, and its JSON record, which is one line of a JSONL output."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from figureground.ops.rle import encode_rle
from figureground.structures import Box, Prediction


@dataclass(frozen=True, eq=False)
class InstanceResult:
    """One instance in one image or frame.

    Attributes:
        id: The `instance_id` of its prompts; 1 for the automatic subject.
        mask: (H, W) bool, disjoint from the other instances' masks. It is empty while the instance is absent.
        box: The mask's bounding box (x0, y0, x1, y1); None if it is empty.
        confidence: The estimated quality of the mask in [0, 1]; 0 if it is empty.
    """

    id: int
    mask: np.ndarray = field(repr=False)
    box: tuple[int, int, int, int] | None
    confidence: float

    @property
    def instance_id(self) -> int:
        """`id`, under the name that `Prompt` uses."""
        return self.id


def list_instance_results(prediction: Prediction) -> list[InstanceResult]:
    """Return every instance of `prediction`, including the absent ones."""
    results = []
    for instance, alpha in zip(prediction.instances, prediction.alphas, strict=True):
        mask = alpha >= 128 if len(prediction.alphas) == 1 else prediction.labels == instance.instance_id
        box = find_bounding_box(mask)
        results.append(InstanceResult(instance.instance_id, mask, box, float(instance.confidence) if box else 0.0))
    return results


def find_bounding_box(mask: np.ndarray) -> tuple[int, int, int, int] | None:
    """Return (x0, y0, x1, y1) of an (H, W) bool `mask` as a plain tuple; None if it is empty."""
    box = Box.from_mask(mask)
    return (box.left, box.top, box.right, box.bottom) if box else None


def get_lowest_confidence(instances: list[InstanceResult]) -> float:
    """Return the lowest confidence among the `instances` that are present; 0 if none is."""
    return min((instance.confidence for instance in instances if instance.box), default=0.0)


def create_coco_fields(mask: np.ndarray) -> dict[str, Any]:
    """Return COCO's `bbox` (x, y, width, height), `area` and `segmentation` of an (H, W) bool `mask`."""
    box = Box.from_mask(mask)
    return {
        "bbox": box and [box.left, box.top, box.width, box.height],
        "area": int(np.count_nonzero(mask)),
        "segmentation": encode_rle(mask),
    }


def create_record(prediction: Prediction) -> dict[str, Any]:
    """Return JSON-serializable data, with `create_coco_fields` of the union and of each instance."""
    frame, instances = prediction.frame, list_instance_results(prediction)
    instance_fields = [create_coco_fields(instance.mask) for instance in instances]
    return {
        "index": frame.index,
        "time": frame.time,
        "name": frame.name,
        "predictor": prediction.diagnostics.predictor,
        "score": round(float(prediction.diagnostics.score), 4),
        "confidence": round(get_lowest_confidence(instances), 4),
        **(instance_fields[0] if len(instances) == 1 else create_coco_fields(prediction.alpha_uint8 >= 128)),
        "instances": [
            {"id": instance.id, "confidence": round(instance.confidence, 4), **coco_fields}
            for instance, coco_fields in zip(instances, instance_fields, strict=True)
        ],
    }
