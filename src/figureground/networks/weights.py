"""Loading and saving the weights of PyTorch modules."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn

from figureground.errors import FiguregroundError, format_truncated_list
from figureground.models.checkpoint import Checkpoint, CheckpointMetadata, get_stored_tensor_name, save_checkpoint
from figureground.models.hub import HubFile


def load_stored_tensors(module: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    """Strictly load `tensors`, which are keyed by stored name and were read from `path`, into `module`."""
    state = module.state_dict()
    keys = {get_stored_tensor_name(key): key for key in state}
    for problem, names in (("missing", keys.keys() - tensors.keys()), ("unexpected", tensors.keys() - keys.keys())):
        if names:
            raise FiguregroundError(f"cannot load {path}: {problem} tensors {format_truncated_list(sorted(names))}")
    for name, key in keys.items():
        if (shape := tuple(tensors[name].shape)) != (expected_shape := tuple(state[key].shape)):
            raise FiguregroundError(f"cannot load {path}: tensor {name} has shape {shape}, expected {expected_shape}")
    module.load_state_dict({key: tensors[name] for name, key in keys.items()})


def load_weights(module: nn.Module, checkpoint: Checkpoint, prefix: str = "") -> None:
    """Verify `checkpoint`, and strictly load the tensors whose names start with `prefix` into `module`."""
    checkpoint.verify_digest()
    tensors = load_file(checkpoint.path)
    selected = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    load_stored_tensors(module, selected, checkpoint.path)


def save_weights(path: Path, state_dict: Mapping[str, Tensor], metadata: CheckpointMetadata) -> None:
    """Atomically write a checkpoint, with floating-point tensors in half precision."""
    tensors = {key: tensor.half() if tensor.is_floating_point() else tensor for key, tensor in state_dict.items()}
    arrays = {get_stored_tensor_name(key): tensor.detach().cpu().numpy().copy() for key, tensor in tensors.items()}
    save_checkpoint(path, arrays, metadata)


def load_transformers_model(model_class: Any, config: object, weights: HubFile) -> Any:
    """Build a transformers `model_class` from `weights`, with the library's progress bar and load report disabled."""
    from transformers.utils import logging as transformers_logging

    state_dict, verbosity = load_file(weights.fetch_file()), transformers_logging.get_verbosity()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    try:
        model, info = model_class.from_pretrained(None, config=config, state_dict=state_dict, output_loading_info=True)
    finally:
        transformers_logging.set_verbosity(verbosity)
    if info["missing_keys"]:
        raise FiguregroundError(f"this version of transformers cannot load {weights.repository}: upgrade figureground")
    return model
