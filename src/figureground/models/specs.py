"""The table of bundled models, and the resolution of a model name or a checkpoint path."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import Checkpoint, Method
from figureground.models.configs.msaps import DINOV2, MsapsConfig

WEIGHTS_DIRECTORY = Path(__file__).parent.parent / "weights"
PRESETS_WITHOUT_WEIGHTS = ("msaps-paper", "drlf-paper")
_CHECKPOINT_FIELDS = {
    "drlf": "depth_checkpoint",
    "matting": "matting_checkpoint",
    "interpolation": "interpolation_checkpoint",
}
"""The field of `ModelSpec` that holds the checkpoint of each method other than MS-APS."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The parts from which a model is assembled. The defaults are those of `base`.

    Attributes:
        checkpoint: The MS-APS checkpoint.
        depth_checkpoint: The DRLF checkpoint, which runs on frames that have a depth map.
        matting_checkpoint: The matting network's checkpoint.
        interpolation_checkpoint: The interpolation network's checkpoint.
        guide_checkpoint: The MS-APS checkpoint that guides the interpolation between keyframes. If it is None, the
            crop pass runs on every frame, and the three stages run twice as often.
        method: Which of the checkpoints the model's name or path refers to.
        refiners: The refiners to apply after the crop pass, in order, as keys of `segment.assembly.REFINER_FACTORIES`.
        has_full_size_crops: Except in live mode, a video's crop pass has the input size for images.
        fuses_memory: Correct a video's automatic masks with the prompt engine, seeded from the surest of them.
        prompt_engine: What segments and tracks prompts: SAM 2.1, which is downloaded, or stage 1 with optical flow.
        video_matting: What estimates alpha in video: the matting network, or a faster ramp on the logit.
        variant: Distinguishes a model that shares its checkpoint with another. It prefixes the model's scores in the
            checkpoint, and is part of a batch's input hash.
        cpu_frame_limit: The CLI runs a job of at most this many frames on the CPU when the device is "auto". It is
            about what two cores process in the 20 seconds that a GPU takes to initialize.
    """

    checkpoint: Path = WEIGHTS_DIRECTORY / "base.safetensors"
    depth_checkpoint: Path = WEIGHTS_DIRECTORY / "drlf.safetensors"
    matting_checkpoint: Path = WEIGHTS_DIRECTORY / "matting.safetensors"
    interpolation_checkpoint: Path = WEIGHTS_DIRECTORY / "interpolation.safetensors"
    guide_checkpoint: Path | None = WEIGHTS_DIRECTORY / "fast.safetensors"
    method: Method = "msaps"
    refiners: tuple[str, ...] = ("depth",)
    has_full_size_crops: bool = True
    fuses_memory: bool = False
    prompt_engine: Literal["sam", "flow"] = "sam"
    video_matting: Literal["network", "ramp"] = "network"
    variant: str = ""
    cpu_frame_limit: int = 0

    @property
    def primary_checkpoint(self) -> Path:
        """The checkpoint of `method`."""
        return self.checkpoint if self.method == "msaps" else getattr(self, _CHECKPOINT_FIELDS[self.method])

    def compute_fingerprint(self, with_depth: bool) -> str:
        """Identify the weights that a run uses: their digests, the primary checkpoint's first, and the variant."""
        paths = [self.primary_checkpoint, self.checkpoint, *([self.depth_checkpoint] if with_depth else [])]
        digests = [Checkpoint(path).digest for path in dict.fromkeys(paths)]
        return " ".join([*digests, self.variant] if self.variant else digests)

    def read_scores(self) -> dict[str, float]:
        """Return this model's scores from its primary checkpoint, without those of other variants."""
        scores = Checkpoint(self.primary_checkpoint).metadata.scores
        if self.variant:
            prefix = f"{self.variant}: "
            return {name.removeprefix(prefix): score for name, score in scores.items() if name.startswith(prefix)}
        prefixes = tuple(f"{spec.variant}: " for spec in MODEL_SPECS.values() if spec.variant)
        return {name: score for name, score in scores.items() if not name.startswith(prefixes)}


MODEL_SPECS = {
    "base": ModelSpec(cpu_frame_limit=250),
    "best": ModelSpec(
        guide_checkpoint=None,
        refiners=("depth", "sam"),
        fuses_memory=True,
        variant="best",
        cpu_frame_limit=30,
    ),
    "drlf": ModelSpec(method="drlf"),
    "fast": ModelSpec(
        checkpoint=WEIGHTS_DIRECTORY / "fast.safetensors",
        guide_checkpoint=None,
        has_full_size_crops=False,
        prompt_engine="flow",
        video_matting="ramp",
        cpu_frame_limit=600,
    ),
}


def resolve_model_spec(model: str | os.PathLike[str]) -> ModelSpec:
    """Return a bundled model's spec, or that of `base` with the checkpoint at path `model` replacing its own."""
    if isinstance(model, str) and model in MODEL_SPECS:
        return MODEL_SPECS[model]
    if model in PRESETS_WITHOUT_WEIGHTS:
        raise FiguregroundError(f"{model} has no bundled weights: train it, and give the path of its checkpoint")
    if not (path := Path(model)).is_file():
        raise FiguregroundError(
            f"no model {os.fspath(model)!r}: give one of {', '.join(MODEL_SPECS)}, or the path of a checkpoint"
        )
    if (metadata := Checkpoint(path).metadata).method != "msaps":
        checkpoints: dict[str, Any] = {_CHECKPOINT_FIELDS[metadata.method]: path}
        return ModelSpec(method=metadata.method, **checkpoints)
    # A checkpoint that contains its encoder is assembled as `fast` is, and so works offline, with prompts too.
    if MsapsConfig.from_stored(metadata.config).encoder != DINOV2:
        return replace(MODEL_SPECS["fast"], checkpoint=path, cpu_frame_limit=0)
    if Checkpoint(path).digest == Checkpoint(ModelSpec.checkpoint).digest:
        return ModelSpec(checkpoint=path)
    # The guide knows nothing of a fine-tuned model's subjects.
    return ModelSpec(checkpoint=path, guide_checkpoint=None, has_full_size_crops=False)


def open_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """Open the primary checkpoint of a bundled model's name, or the checkpoint at a path."""
    return Checkpoint(resolve_model_spec(model).primary_checkpoint)
