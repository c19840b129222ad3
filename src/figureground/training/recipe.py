"""Recipes: typed training settings."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from figureground.errors import FiguregroundError
from figureground.models.checkpoint import SplitMethod
from figureground.models.configs.base import NetworkConfig

ConfigT = TypeVar("ConfigT", bound=NetworkConfig)


class Recipe(BaseModel):
    """The settings common to all tasks. Each task adds its own in a subclass.

    A field's alias is its only key in recipe files, overrides, training states and error messages.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    task: str
    step_count: int = Field(alias="steps", gt=0)
    batch_size: int = Field(alias="batch", gt=0, description="samples per step, per process")
    optimizer: Literal["muon", "adamw", "sgd"] = Field("muon", alias="optimiser")
    learning_rate: float = Field(alias="rate", gt=0)
    weight_decay: float = Field(0.05, alias="decay", ge=0, description="not applied to biases and normalization")
    warmup_steps: int = Field(0, alias="warmup", ge=0)
    schedule_power: float = Field(1.0, alias="power", ge=0, description="learning rate ∝ (1 - progress) ** power")
    precision: Literal["no", "bf16", "fp16"] = "no"
    compile: bool = Field(False, description="use torch.compile, which needs a C++ compiler")
    validate_every: int = Field(500, gt=0, description="steps between validations")
    save_every: int = Field(100, gt=0, description="steps between saved training states")
    worker_count: int = Field(0, alias="workers", ge=0, description="data loader processes")
    seed: int = Field(0, ge=0)
    split_method: SplitMethod = Field("hash", description="default: that of the resumed run or the source model")
    dataset_names: list[str] = Field([], alias="credit", description="recorded in the checkpoint's metadata")
    license: str = Field("", alias="licence", description="recorded in the checkpoint's metadata")

    def to_stored(self) -> dict[str, Any]:
        """Return the settings as JSON values, by recipe key."""
        return self.model_dump(mode="json", by_alias=True)

    def get_source_model(self) -> str | None:
        """Return the name or path of the trained model whose data split a new run must keep, if there is one."""
        return None


def override_config(config_type: type[ConfigT], stored: dict[str, Any], overrides: dict[str, Any]) -> ConfigT:
    """Validate a `stored` configuration with the `overrides` of a recipe's `network` table, which use stored keys."""
    valid_keys = config_type().to_stored()
    if unknown_keys := overrides.keys() - valid_keys.keys():
        raise FiguregroundError(f"network.{min(unknown_keys)}: unknown key; the keys are {', '.join(valid_keys)}")
    try:
        return TypeAdapter(config_type).validate_python(config_type.translate_stored_keys(stored | overrides))
    except ValidationError as error:
        raise FiguregroundError(f"network.{format_validation_error(error, config_type.STORED_NAMES)}") from error


def format_validation_error(error: ValidationError, stored_names: dict[str, str] | None = None) -> str:
    """Format `error` on one line, translating attribute names to keys with `stored_names`."""
    names = stored_names or {}
    messages = {"extra_forbidden": "unknown key", "missing": "required; pass it as key=value"}
    descriptions = []
    for item in error.errors():
        key = ".".join(names.get(str(part), str(part)) for part in item["loc"])
        descriptions.append(f"{key}: {messages.get(item['type'], item['msg'])}")
    return "; ".join(descriptions)
