"""Converts the prompt options, and the JSON form of prompts, to `Prompt` objects."""

import difflib
import json
import os
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from figureground.errors import FiguregroundError, format_option, wrap_read_errors
from figureground.media.labels import read_label_image
from figureground.ops.rle import decode_rle
from figureground.segment.options import COORDINATE_OPTIONS, ImageOptions, parse_coordinates_option
from figureground.structures import Prompt

MAX_JSON_BYTES = 32 * 2**20
MAX_TOTAL_MASK_PIXELS = 500_000_000

_PROMPT_KEYS = [field.name for field in fields(Prompt)]

OptionsT = TypeVar("OptionsT", bound=ImageOptions)


def parse_prompts(text: str | bytes) -> tuple[Prompt, ...]:
    """Parse a JSON list of prompts from an untrusted client. A mask must be COCO RLE; no file is opened."""
    return _PromptParser(format_option("prompts"), None).parse_json(text)


def load_prompts(options: ImageOptions) -> tuple[Prompt, ...]:
    """Return the prompts of all four prompt options."""
    return _load_prompts(options)[0]


def resolve_prompts(options: OptionsT) -> tuple[OptionsT, list[Path]]:
    """Return `options` with all prompts as `Prompt` objects in `prompts`, and the files that were read for them."""
    prompts, paths = _load_prompts(options)
    return replace(options, prompts=prompts or None, box=None, point=None, negative_point=None), paths


def _load_prompts(options: ImageOptions) -> tuple[tuple[Prompt, ...], list[Path]]:
    if isinstance(options.prompts, str | os.PathLike):
        path = Path(options.prompts)
        parser = _PromptParser(str(path), path.parent)
        with wrap_read_errors(path), path.open("rb") as file:
            text = file.read(MAX_JSON_BYTES + 1)
        prompts, paths = parser.parse_json(text), [path, *parser.mask_paths]
    else:
        parser = _PromptParser(format_option("prompts"), Path())
        prompts, paths = parser.parse_entries(() if options.prompts is None else options.prompts), parser.mask_paths
    prompts += tuple(_convert_coordinate_options(options))
    for prompt in prompts:
        if prompt.time is not None and prompt.time < options.start_time:
            start_option = format_option("start", options.start_time)
            raise FiguregroundError(f"the prompt at {prompt.time:g} s is outside the clip, before {start_option}")
    selected_ids = {prompt.instance_id for prompt in prompts if prompt.box or prompt.points or prompt.mask is not None}
    for instance_id in sorted({prompt.instance_id for prompt in prompts} - selected_ids):
        raise FiguregroundError(f"instance {instance_id} has only negative points: add a point, a box or a mask on it")
    return prompts, paths


def _convert_coordinate_options(options: ImageOptions) -> Iterator[Prompt]:
    """Yield a prompt per box and point. The boxes of one time that have no id take the lowest unused ids."""
    for name in COORDINATE_OPTIONS:
        values = [
            value._replace(time=options.start_time) if value.time is None else value
            for value in parse_coordinates_option(name, getattr(options, name))
        ]
        used_ids = {(value.time, value.instance_id) for value in values}
        for coordinates, instance_id, time in values:
            if instance_id is None:
                instance_id = next(i for i in count(1) if (time, i) not in used_ids) if name == "box" else 1
                used_ids.add((time, instance_id))
            geometry: dict[str, Any] = {"box": coordinates} if name == "box" else {f"{name}s": [coordinates]}
            yield Prompt(instance_id=instance_id, time=time if time or options.start_time else None, **geometry)


class _PromptParser:
    """Parses one list of prompts.

    Attributes:
        source_name: Prefixes each error message.
        mask_directory: The base of relative mask paths; None refuses every path.
        mask_paths: The mask files that have been read.
    """

    def __init__(self, source_name: str, mask_directory: Path | None) -> None:
        self.source_name, self.mask_directory = source_name, mask_directory
        self.mask_paths: list[Path] = []
        self._mask_pixel_count = 0

    def parse_json(self, text: str | bytes) -> tuple[Prompt, ...]:
        if len(text) > MAX_JSON_BYTES:
            raise FiguregroundError(f"{self.source_name} is above the limit of {MAX_JSON_BYTES >> 20} MiB")
        try:
            entries = json.loads(text, object_pairs_hook=_create_unique_dict, parse_float=_parse_number)
        except (ValueError, RecursionError) as error:
            raise FiguregroundError(f"{self.source_name} is not valid JSON: {error}") from None
        if isinstance(entries, dict) and entries.keys() == {"prompts"}:
            entries = entries["prompts"]
        if not (prompts := self.parse_entries(entries)):
            raise FiguregroundError(f"{self.source_name} contains no prompt")
        return prompts

    def parse_entries(self, entries: Any) -> tuple[Prompt, ...]:
        prompts: list[Prompt] = []
        for number, entry in enumerate(entries if isinstance(entries, list | tuple) else [entries], 1):
            try:
                prompts += [entry] if isinstance(entry, Prompt) else self._parse_entry(entry)
            except FiguregroundError as error:
                raise FiguregroundError(f"{self.source_name}, entry {number}: {error}") from None
        return tuple(prompts)

    def _parse_entry(self, entry: Any) -> list[Prompt]:
        if not isinstance(entry, Mapping):
            raise FiguregroundError(f'expected a prompt such as {{"points": [[40, 25]]}}, got {reprlib.repr(entry)}')
        for key in (key for key in entry if key not in _PROMPT_KEYS):
            suggestions = difflib.get_close_matches(str(key)[:100], _PROMPT_KEYS, n=1) or _PROMPT_KEYS
            raise FiguregroundError(f"unknown key {reprlib.repr(key)}: expected {' or '.join(suggestions)}")
        values = {key: value for key, value in entry.items() if value is not None}
        mask = values.get("mask")
        if isinstance(mask, Mapping):
            values["mask"] = self._decode_mask(mask)
        elif isinstance(mask, str | os.PathLike):
            return self._read_mask_file(mask, values)
        return [Prompt(**values)]

    def _decode_mask(self, rle: Mapping[str, Any]) -> np.ndarray:
        match rle:
            case {"size": [int(height), int(width)], "counts": str() | list() as counts} if min(height, width) > 0:
                self._reserve_mask_pixels(height * width)
                try:
                    return decode_rle(counts, int(height), int(width))
                except ValueError as error:
                    raise FiguregroundError(f"invalid mask: {error}") from None
        raise FiguregroundError(f'mask must be {{"size": [H, W], "counts": ...}}, got {reprlib.repr(rle)}')

    def _read_mask_file(self, name: str | os.PathLike[str], values: dict[str, Any]) -> list[Prompt]:
        """Return one prompt per instance id in the file or, if `values` has an `instance_id`, that instance's."""
        if self.mask_directory is None:
            raise FiguregroundError('mask must be COCO RLE, {"size": [H, W], "counts": ...}, and not a path')
        self.mask_paths.append(path := self.mask_directory / name)
        labels = read_label_image(path)
        label_ids = [label_id for label_id in np.unique(labels).tolist() if label_id]
        if not label_ids:
            raise FiguregroundError(f"the mask {path} is empty")
        if (instance_id := values.get("instance_id")) is None:
            if len(label_ids) > 1 and values.keys() & {"box", "points", "negative_points"}:
                raise FiguregroundError(f"{path} has the instances {label_ids}: select one with instance_id")
            id_pairs = [(label_id, label_id) for label_id in label_ids]
        elif len(label_ids) == 1 or instance_id in label_ids:
            id_pairs = [(instance_id, instance_id if instance_id in label_ids else label_ids[0])]
        else:
            raise FiguregroundError(f"{path} has the instances {label_ids}, and not instance_id {instance_id!r}")
        self._reserve_mask_pixels(labels.size * len(id_pairs))
        return [
            Prompt(**values | {"instance_id": prompt_id, "mask": labels == label_id})
            for prompt_id, label_id in id_pairs
        ]

    def _reserve_mask_pixels(self, pixel_count: int) -> None:
        self._mask_pixel_count += pixel_count
        if self._mask_pixel_count > MAX_TOTAL_MASK_PIXELS:
            raise FiguregroundError(
                f"the masks are above the limit of {MAX_TOTAL_MASK_PIXELS // 10**6} megapixels in all"
            )


def _parse_number(text: str) -> float:
    """Return 3.0 as the integer 3, so that it is valid as an id or an index."""
    return int(value) if (value := float(text)).is_integer() and abs(value) < 2**53 else value


def _create_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, whose earlier values `json` would discard."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"the key {reprlib.repr(key)} is repeated in one object")
        values[key] = value
    return values
