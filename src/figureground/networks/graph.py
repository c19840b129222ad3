"""The unit that a backend runs."""

from typing import NamedTuple

from torch import Tensor, nn


class Graph(NamedTuple):
    """A module that maps tensors to a tuple of tensors.

    Attributes:
        module: The module, with its weights exactly as loaded. It computes what derives from them in `forward`, which
            a template folds. PyTorch's backend first calls its `fold_weights()`, if it has one.
        inputs: An example of each argument, by tensor name and in order, with a batch size of 1 if it is fixed.
        outputs: The tensor name of each output.
        quantized_module: The attribute of `module` whose linear layers run in int8 on a CPU; None for no quantization.
        capturable: The module has no host-device synchronization or transfer, so it can be captured as a CUDA graph.
        dynamic_axes: The inputs' axes whose size varies, as `{tensor name: {axis: axis name}}`. Axes with one name are
            equal, and their size in `inputs` must be at least 2. A GPU neither batches nor captures such a graph.
        batchable: A GPU may concatenate concurrent calls along the first axis of every input and output.
    """

    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: tuple[str, ...]
    quantized_module: str | None = None
    capturable: bool = True
    dynamic_axes: dict[str, dict[int, str]] | None = None
    batchable: bool = True
