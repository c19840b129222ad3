"""Flattens each public interface into a set of strings, so that a subset test allows additions."""

import dataclasses
import inspect
import re

import numpy as np
from compatibility.support import draw_scene, read_json, run_cli, write_image

import figureground
from figureground.batch.run import run_batch
from figureground.segment.options import Options

COMMANDS = ("video", "image", "batch", "serve", "models", "evaluate", "train", "export")
PROTOCOLS = ("davis16", "fbms", "youtube-objects", "davsod", "saliency")


def list_signatures(model, result):
    """Describe each parameter: its index if positional, whether it has a keyword, and its default."""
    functions = {
        "load": figureground.load,
        "run_batch": run_batch,
        "Options": Options,
        **{f"Model.{name}": getattr(model, name) for name in ("image", "video", "render")},
        **{f"Result.{name}": getattr(result, name) for name in ("cutout", "record", "save")},
    }
    entries = set(functions)
    for name, function in functions.items():
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.kind is parameter.VAR_KEYWORD:
                continue
            if parameter.kind is not parameter.KEYWORD_ONLY:
                entries.add(f"{name}({parameter.name}) index={index}")
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                entries.add(f"{name}({parameter.name}) keyword")
            if parameter.default is not parameter.empty:
                entries.add(f"{name}({parameter.name}) default={parameter.default!r}")
    return entries | {f"Options.{field.name}" for field in dataclasses.fields(Options)}


def list_cli_flags(command, help_text):
    """Describe each flag in a command's help: its spellings, choices, default and environment variable."""
    entries = {command}
    help_text = re.sub(r" *\S\n\S {10,}(?=[^ -])", " ", help_text)  # Join the lines of a multi-line description.
    for row in re.finditer(r"^\W[ *]+((?:[A-Z][A-Z_.-]* +)?(?:--?[a-z][\w-]*,? +)+)(.*)", help_text, re.MULTILINE):
        for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", row[1]):
            entries.add(f"{command} {flag}")
            for kind, values in re.findall(r"\[(choices|default|env var): (.*?)\]", row[2]):
                entries |= {f"{command} {flag} {kind}={value}" for value in values.split(", ")}
    return entries


def list_http_fields(document):
    """Describe each operation of an OpenAPI document. Schema names are private, so references are inlined."""

    def walk_schema(prefix, schema):
        yield prefix
        if "$ref" in schema:
            yield from walk_schema(prefix, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        yield from (f"{prefix} {key}={schema[key]}" for key in ("type", "default") if key in schema)
        yield from (f"{prefix} enum={value}" for value in schema.get("enum", ()))
        for alternative in schema.get("anyOf", ()):
            yield from walk_schema(prefix, alternative)
        if "items" in schema:
            yield from walk_schema(f"{prefix}[]", schema["items"])
        for name, child in schema.get("properties", {}).items():
            yield from walk_schema(f"{prefix}.{name}", child)

    entries = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for name, body in ({"request": operation.get("requestBody")} | operation["responses"]).items():
                if body is not None:
                    entries.add(prefix := f"{method.upper()} {path} {name}")
                    for content in body.get("content", {}).values():
                        entries.update(walk_schema(prefix, content.get("schema", {})))
    return entries


def list_evaluation_keys(protocol, directory):
    """Evaluate saved predictions, and return the path of each key in the `--json` file."""

    def walk_keys(prefix, value):
        if isinstance(value, list):
            for item in value:
                yield from walk_keys(f"{prefix}[]", item)
        elif isinstance(value, dict):
            for key, child in value.items():
                yield f"{prefix}.{key}"
                yield from walk_keys(f"{prefix}.{key}", child)

    subdirectory = {"saliency": "", "youtube-objects": "horse/0001"}.get(protocol, "horse")
    for index in range(4):
        mask = draw_scene(40 + 9 * index)[1][::4, ::4].astype(np.uint8) * 255
        write_image(directory / "dataset/masks" / subdirectory / f"{index:05}.png", mask)
        write_image(directory / "method" / subdirectory / f"{index:05}.png", np.roll(mask, 1, axis=1))
    arguments = ("--protocol", protocol, "--predictions", directory / "method", "--json", directory / "report.json")
    assert run_cli("evaluate", directory / "dataset", *arguments) == 0
    return set(walk_keys(protocol, read_json(directory / "report.json")))
