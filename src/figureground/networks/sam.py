"""The SAM 2.1 tiny graph, which refines a coarse mask. Its weights are downloaded from the hub."""

import torch
from torch import Tensor, nn

from figureground.models.checkpoint import Checkpoint
from figureground.models.configs.sam import SAM_POINT_COUNT
from figureground.models.graph_specs.sam import SAM_WEIGHTS
from figureground.networks.graph import Graph
from figureground.networks.layers import normalize_images
from figureground.networks.weights import load_transformers_model


class _SamGraphModule(nn.Module):
    def __init__(self, input_size: int) -> None:
        from transformers import Sam2Config, Sam2Model

        super().__init__()
        config = Sam2Config(
            vision_config={"backbone_feature_sizes": [[input_size // stride] * 2 for stride in (4, 8, 16)]},
            prompt_encoder_config={"image_size": input_size},
            mask_decoder_config={"dynamic_multimask_via_stability": False},
        )
        self.backbone = load_transformers_model(Sam2Model, config, SAM_WEIGHTS)

    def forward(self, image: Tensor, box: Tensor, points: Tensor, mask_logit: Tensor) -> tuple[Tensor]:
        prompts = {"input_boxes": box[:, None], "input_points": points[:, None], "input_masks": mask_logit[:, None]}
        return (self.backbone(normalize_images(image), multimask_output=False, **prompts).pred_masks[:, 0, 0],)


def build_sam_graph(_checkpoint: Checkpoint, _graph_name: str, input_size: int) -> Graph:
    """Build the graph that maps an image and its prompts to a mask's `logit`.

    `box` and the foreground `points` are in image pixels. `rough` is the coarse mask's logit, at 1/4 of the image size.
    """
    inputs = {
        "picture": torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8),
        "box": torch.zeros(1, 4),
        "points": torch.zeros(1, SAM_POINT_COUNT, 2),
        "rough": torch.zeros(1, input_size // 4, input_size // 4),
    }
    return Graph(_SamGraphModule(input_size), inputs, ("logit",), quantized_module="backbone", capturable=False)
