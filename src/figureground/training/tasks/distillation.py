"""Stage 1 with distillation: a student learns a teacher's features and saliency maps, and the target masks."""

from typing import Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from figureground.errors import FiguregroundError
from figureground.models.configs.msaps import MsapsConfig
from figureground.models.specs import open_checkpoint
from figureground.networks.layers import make_conv, resize_maps
from figureground.networks.msaps.network import Msaps
from figureground.training import losses
from figureground.training.augmentation import Rng
from figureground.training.msaps.backbone import FrozenBackbone
from figureground.training.msaps.recipe import StaticRecipe
from figureground.training.msaps.stages import MsapsStages
from figureground.training.msaps.static_sampler import StaticSampler
from figureground.training.msaps.static_stage import compute_static_losses, validate_static_stage
from figureground.training.sample_keys import DEPTH_KEY, IMAGE_KEY
from figureground.training.task import Batch, Task, ValidationResult, disable_depthwise_autocast


class DistillationRecipe(StaticRecipe):
    """Stage 1's settings, with a teacher."""

    teacher: str = Field(description="an MS-APS model name or checkpoint path")
    frozen_modules: list[str] = Field([], alias="frozen", description="submodules of the timm encoder to freeze")

    def get_source_model(self) -> str | None:
        return self.initial_checkpoint or self.teacher


class DistillationTask(Task):
    """The teacher runs on the cached samples. Half of the batches are flipped horizontally for the student."""

    recipe_type = DistillationRecipe

    def __init__(self, recipe: DistillationRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        teacher = open_checkpoint(recipe.teacher)
        if teacher.metadata.method != "msaps":
            raise FiguregroundError(f"teacher must be an MS-APS model, got {teacher.path}")
        self.recipe, self.stages = recipe, MsapsStages(recipe, ("static",), device)
        self.network, self.checkpointer = self.stages.network, self.stages.checkpointer
        self.backbone = FrozenBackbone(recipe, self.stages, teacher)
        self.sampler = StaticSampler(recipe, self.stages.config, self.backbone)
        teacher_config = MsapsConfig.from_stored(teacher.metadata.config)
        self.teacher = Msaps(teacher_config).load_stages(teacher).static.requires_grad_(False).eval()
        self.feature_projection = make_conv(
            self.stages.config.saliency_widths[-2], teacher_config.saliency_widths[-1], 1
        )
        for module in self._get_frozen_modules():
            module.requires_grad_(False)
        if device.type == "cpu":
            disable_depthwise_autocast(self.network.static.encoder)

    def train(self, mode: bool = True) -> Self:
        self.stages.set_training_mode(mode)
        for module in self._get_frozen_modules():
            module.eval()
        return self

    def sample_batch(self, rng: Rng) -> Batch:
        return self.sampler.sample_batch(rng) | {"flip": torch.tensor(rng.random() < 0.5)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            features = self.teacher.encode(*self.backbone.get_encoder_inputs(batch, self.teacher))
            saliency_count = len(batch["mask"])
            teacher_output = self.teacher.decode_saliency(
                [level[:saliency_count] for level in features], batch["prompt"]
            )
        teacher_features, teacher_logit = teacher_output.features[-1], teacher_output.logits[0]
        if batch["flip"]:
            teacher_features, teacher_logit = teacher_features.flip(-1), teacher_logit.flip(-1)
            flipped_maps = {key: batch[key].flip(-1) for key in ("mask", "prompt", DEPTH_KEY)}
            batch = flipped_maps | {IMAGE_KEY: batch[IMAGE_KEY].flip(2)}
        output, supervised_losses = compute_static_losses(self.network.static, self.backbone, batch, self.recipe)
        projected_features = resize_maps(self.feature_projection(output.features[-2]), teacher_features.shape)
        centered_features = teacher_features - teacher_features.mean((0, 2, 3), keepdim=True)
        return supervised_losses | {
            "teacher's features": 2 * (1 - F.cosine_similarity(projected_features, centered_features).mean()),
            "teacher's map": 2 * losses.compute_bce_loss(output.logits[0] / 2, (teacher_logit / 2).sigmoid()),
        }

    def validate(self) -> ValidationResult:
        return validate_static_stage(self.network.static, self.backbone, self.sampler)

    def _get_frozen_modules(self) -> list[nn.Module]:
        try:
            return [self.network.static.encoder.get_submodule(f"network.{name}") for name in self.recipe.frozen_modules]
        except AttributeError as error:
            raise FiguregroundError(f"frozen must name submodules of the encoder: {error}") from error
