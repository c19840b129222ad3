"""The disk cache of compiled graphs: templates with their weights filled in and folded.

An entry is named GRAPH.SIZE.KEY.OWNER.bin. KEY covers all that its content depends on. OWNER identifies the
installation and the checkpoint path that wrote it, so an entry of the same owner with another key is outdated.
"""

import hashlib
import logging
import os
import platform
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import onnxruntime
from filelock import FileLock
from isal import isal_zlib

from figureground.errors import format_error
from figureground.extras import require_extra
from figureground.filesystem import get_cache_directory
from figureground.models.checkpoint import Checkpoint
from figureground.models.graph_specs import get_graph_specs
from figureground.models.graph_specs.base import GraphSpec
from figureground.models.graph_template import GraphTemplate, find_template
from figureground.run_warnings import report_warning
from figureground.runtime.graph_loader import fill_template

log = logging.getLogger(__name__)

GRAPH_VERSION = 2
"""Increment this whenever the same weights would compile to a different graph. A new template needs no increment."""
MAX_UNUSED_SECONDS = 30 * 24 * 3600
_LEGACY_PATTERN = "[0-9a-f]" * 20 + "-*-[0-9]*.bin"


def load_compiled_graph(checkpoint: Checkpoint, graph_name: str, input_size: int) -> bytes:
    """Return a serialized ONNX model from the cache, compiling it first if the entry is missing or corrupt."""
    spec, directory = get_graph_specs()[graph_name], get_cache_directory() / "graphs"
    template = find_template(spec, checkpoint.metadata.config, input_size)
    key = _hash_values(
        GRAPH_VERSION,
        onnxruntime.__version__,
        platform.machine(),
        template,
        spec.hub_files,
        spec.config_class and checkpoint.digest,
    )
    owner = _hash_values(__file__, spec.config_class and checkpoint.path.absolute())
    prefix = f"{graph_name}.{input_size}"
    if model := _read_entry(directory, f"{prefix}.{key}"):
        return model
    with ExitStack() as stack:
        with suppress(OSError):  # Then the write fails too, and is reported.
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(directory / f"{prefix}.lock"))
        if model := _read_entry(directory, f"{prefix}.{key}"):  # Another process compiled it while this one waited.
            return model
        model = fill_template(template or _trace_template(spec, checkpoint, input_size), spec, checkpoint)
        _remove_outdated_entries(directory, f"{prefix}.*.{owner}.bin")
        _write_entry(directory / f"{prefix}.{key}.{owner}.bin", model)
        return model


def _trace_template(spec: GraphSpec, checkpoint: Checkpoint, input_size: int) -> GraphTemplate:
    with require_extra("train", f"{checkpoint.path}, whose architecture or input size no bundled model has,"):
        from figureground.runtime.graph_tracing import trace_template

        log.info("tracing the network (%s, %d pixels) with PyTorch; later runs skip this", spec.name, input_size)
        return trace_template(spec, checkpoint, input_size)


def _hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _read_entry(directory: Path, prefix: str) -> bytes | None:
    """Return the model in a cache file, or None if no file with this `prefix` is readable and passes its checksum."""
    with suppress(OSError):
        for path in directory.glob(f"{prefix}.*.bin"):
            with path.open("rb") as file:
                checksum, model = file.read(4), file.read()
            if model and checksum == _compute_checksum(model):
                with suppress(OSError):
                    os.utime(path)
                return model
    return None


def _write_entry(path: Path, model: bytes) -> None:
    try:
        with path.open("wb") as file:
            file.writelines((_compute_checksum(model), model))
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        report_warning(
            "cache_unwritable",
            f"cannot write the cache {path.parent} ({format_error(error)}), so each run starts more slowly: "
            "set FIGUREGROUND_CACHE to another directory",
        )


def _remove_outdated_entries(directory: Path, replaced_pattern: str) -> None:
    """Remove the entries that match `replaced_pattern`, have long been unused, or have the first release's layout."""
    with suppress(OSError):
        expiry_time = time.time() - MAX_UNUSED_SECONDS
        expired_paths = [path for path in directory.glob("*.*.*.*.bin") if path.stat().st_mtime < expiry_time]
        for path in [*directory.glob(replaced_pattern), *expired_paths, *directory.parent.glob(_LEGACY_PATTERN)]:
            path.unlink(missing_ok=True)


def _compute_checksum(model: bytes) -> bytes:
    return isal_zlib.crc32(model).to_bytes(4)
