"""The checkpoint format: a safetensors file with JSON metadata and a SHA-256 digest."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialize_arrays

from figureground.errors import FiguregroundError
from figureground.filesystem import check_format_version, write_bytes_atomically

FORMAT_VERSION = 1
_METADATA_KEY = "figureground"

STORED_ATTRIBUTE_NAMES = {
    "edge_encoder": "edges",
    "feature_projection": "translate",
    "fusion_blocks": "joins",
    "global_head": "overall",
    "prompt_embedding": "hint",
    "route_decoders": "ladders",
    "smoothing_scales": "balance",
    "upsamplers": "enlargers",
}
"""The module attributes that have another name in the tensor names of checkpoints and training states."""

Method = Literal["msaps", "drlf", "matting", "interpolation"]
SplitMethod = Literal["hash", "permutation"]
"""How training orders a data set's images to split it: by a hash of each name, or by a permutation of their count."""
UNRECORDED_SPLIT_METHOD: SplitMethod = "permutation"
"""The split method of a checkpoint or a training state that records none."""


@dataclass(frozen=True)
class CheckpointMetadata:
    """A checkpoint's description.

    Attributes:
        method: The paper that the network implements.
        config: That method's configuration, in its stored form.
        trained: The names of the trained submodules, in order.
        training_data: The training data sets, including those of the checkpoints that it started from.
        license: The terms of use of the weights. Stored as `licence`.
        scores: Measured results, by name.
        split_method: How its training images were split. The digest does not cover it.
    """

    method: Method
    config: dict[str, Any]
    trained: list[str] = field(default_factory=list)
    training_data: list[str] = field(default_factory=list)
    license: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    split_method: SplitMethod = UNRECORDED_SPLIT_METHOD


class Checkpoint:
    """A checkpoint file. The constructor reads only its metadata. `specs.open_checkpoint` also takes a model name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            with safe_open(self.path, "numpy") as file:
                fields = json.loads((file.metadata() or {})[_METADATA_KEY])
            check_format_version(self.path, fields.pop("format_version"), FORMAT_VERSION)
            self._declared_digest = fields.pop("sha256")
            self.metadata = CheckpointMetadata(license=fields.pop("licence", ""), **fields)
        except (SafetensorError, OSError, KeyError, ValueError, TypeError, AttributeError) as error:
            raise self._create_corruption_error() from error

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the weights and the configuration. Raises if it differs from the declared digest."""
        with safe_open(self.path, "numpy") as file:
            digest = _compute_digest({name: file.get_tensor(name) for name in file.offset_keys()}, self.metadata)
        if digest != self._declared_digest:
            raise self._create_corruption_error()
        return digest

    def verify_digest(self) -> None:
        """Raise if the file's contents do not match its declared digest."""
        _ = self.digest

    def _create_corruption_error(self) -> FiguregroundError:
        return FiguregroundError(f"{self.path} is corrupt, or is not a figureground checkpoint")


def get_stored_tensor_name(name: str) -> str:
    """Translate a `state_dict` key to the name under which files store that tensor."""
    return ".".join(STORED_ATTRIBUTE_NAMES.get(attribute, attribute) for attribute in name.split("."))


def save_checkpoint(path: Path, arrays: dict[str, np.ndarray], metadata: CheckpointMetadata) -> None:
    """Atomically write `arrays`, which are keyed by stored name, with `metadata` and their digest."""
    fields = {"format_version": FORMAT_VERSION, "sha256": _compute_digest(arrays, metadata), **asdict(metadata)}
    fields["licence"] = fields.pop("license")
    if metadata.split_method == UNRECORDED_SPLIT_METHOD:
        del fields["split_method"]  # Earlier releases reject unknown fields.
    write_bytes_atomically(path, serialize_arrays(arrays, {_METADATA_KEY: json.dumps(fields)}))


def _compute_digest(arrays: Mapping[str, np.ndarray], metadata: CheckpointMetadata) -> str:
    digest = hashlib.sha256(json.dumps([metadata.config, metadata.trained], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
