"""Reads a recipe from a TOML file and command-line overrides, and resolves its task class."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from figureground.errors import FiguregroundError
from figureground.training.recipe import Recipe, format_validation_error
from figureground.training.task import Task
from figureground.training.tasks.distillation import DistillationTask
from figureground.training.tasks.drlf import DrlfTask
from figureground.training.tasks.finetune import FinetuneTask
from figureground.training.tasks.interpolation import InterpolationTask
from figureground.training.tasks.matting import MattingTask
from figureground.training.tasks.motion import MotionTask
from figureground.training.tasks.selector import SelectorTask
from figureground.training.tasks.static import StaticTask

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
TASKS: dict[str, type[Task]] = {
    "static": StaticTask,
    "pupil": DistillationTask,
    "motion": MotionTask,
    "selector": SelectorTask,
    "finetune": FinetuneTask,
    "drlf": DrlfTask,
    "matting": MattingTask,
    "interpolation": InterpolationTask,
}
"""The class for each value of a recipe's `task` key."""


def read_recipe(name: str, overrides: Sequence[str] = ()) -> tuple[type[Task], Recipe]:
    """Read a built-in recipe or a TOML file, apply `key=value` overrides, and return the task class and the recipe."""
    fields = _read_recipe_file(name)
    for override in overrides:
        fields = _merge_tables(fields, _parse_override(override))
    if str(fields.get("task")) not in TASKS:
        raise FiguregroundError(f"{name}: task must be one of {', '.join(TASKS)}, got {fields.get('task')!r}")
    task_type = TASKS[fields["task"]]
    try:
        return task_type, task_type.recipe_type.model_validate(fields)
    except ValidationError as error:
        raise FiguregroundError(f"{name}: {format_validation_error(error)}") from error


def _parse_override(override: str) -> Any:
    """Convert `a.b=value` to the nested table `{"a": {"b": value}}`."""
    key, separator, text = override.partition("=")
    if not separator:
        raise FiguregroundError(f"a setting must have the form key=value, got {override!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"] if text[:1] in '["' or text in ("true", "false") else text
    except tomllib.TOMLDecodeError as error:
        raise FiguregroundError(f'{key} must be a TOML value, such as ["a", "b"], got {text!r}') from error
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _read_recipe_file(name: str) -> dict[str, Any]:
    """Read one file, merged over the built-in recipe that it `extends`."""
    built_in_paths = {path.stem: path for path in sorted(RECIPE_DIRECTORY.glob("*.toml"))}
    path = built_in_paths.get(name, Path(name))
    if not path.is_file():
        raise FiguregroundError(f"recipe must be a TOML file or one of {', '.join(built_in_paths)}, got {name!r}")
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise FiguregroundError(f"{path} is not valid UTF-8 TOML: {error}") from error
    if (parent_name := fields.pop("extends", None)) is None:
        return fields
    if str(parent_name) not in built_in_paths:
        raise FiguregroundError(f"{path}: extends must be one of {', '.join(built_in_paths)}, got {parent_name!r}")
    return _merge_tables(_read_recipe_file(parent_name), fields)


def _merge_tables(base: Any, override: Any) -> Any:
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: _merge_tables(base.get(key), value) for key, value in override.items()}
    return override
