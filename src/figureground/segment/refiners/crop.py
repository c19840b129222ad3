"""The crop pass as a refiner."""

from collections.abc import Sequence
from dataclasses import dataclass

from figureground.segment.saliency import SaliencyPredictor
from figureground.structures import Frame, Instance


@dataclass(frozen=True)
class CropRefiner:
    """Runs stage 1 on a crop around each instance. The other attributes are arguments of `predict_crop`."""

    saliency: SaliencyPredictor
    input_size: int
    margin: float

    def refine_instances(self, frame: Frame, instances: Sequence[Instance]) -> list[Instance]:
        return [self.saliency.predict_crop(frame.rgb, instance, self.input_size, self.margin) for instance in instances]
