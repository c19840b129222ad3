"""The GPU backend, on PyTorch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from figureground.errors import FiguregroundError, format_option
from figureground.models.checkpoint import Checkpoint
from figureground.networks.graph_builder import build_graph
from figureground.ops.image_ops import ImageOps
from figureground.ops.torch_image_ops import TorchImageOps
from figureground.runtime.batching import Arrays, DynamicBatcher

Forward = Callable[..., Sequence[Tensor]]

_CAPTURE_LOCK = threading.Lock()


class TorchBackend:
    """A `Backend` with dynamic batching. On CUDA it uses half precision and CUDA graphs."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.image_ops: ImageOps = TorchImageOps(device)

    def create_session(self, checkpoint: Checkpoint, graph_name: str, input_size: int) -> DynamicBatcher:
        graph, device = build_graph(checkpoint, graph_name, input_size), self.device
        if callable(fold_weights := getattr(graph.module, "fold_weights", None)):
            fold_weights()
        with _wrap_memory_errors(device):
            module, is_cuda = graph.module.to(device), device == "cuda"
        is_captured = is_cuda and graph.capturable and not graph.dynamic_axes
        replays_by_batch_size: dict[int, Forward] = {}

        def forward(*inputs: Tensor) -> list[Tensor]:
            with torch.autocast(device, enabled=is_cuda, cache_enabled=False):
                return [output.float() for output in module(*(tensor.to(device) for tensor in inputs))]

        @_wrap_memory_errors(device)
        @torch.inference_mode()
        def run_batch(arrays: Arrays) -> Arrays:
            inputs = [torch.from_numpy(arrays[name]) for name in graph.inputs]
            batch_size = len(inputs[0])
            if is_captured and batch_size not in replays_by_batch_size:
                replays_by_batch_size[batch_size] = _capture_cuda_graph(forward, inputs)
            outputs = replays_by_batch_size.get(batch_size, forward)(*inputs)
            # A CUDA graph reuses its output buffers, so they are copied before the next batch runs.
            return {name: output.cpu().numpy() for name, output in zip(graph.outputs, outputs, strict=True)}

        return DynamicBatcher(run_batch, graph.batchable and not graph.dynamic_axes)


@contextmanager
def _wrap_memory_errors(device: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FiguregroundError(
            f"the {device} device is out of memory: use {format_option('device', 'cpu')}"
        ) from error


def _capture_cuda_graph(forward: Forward, example_inputs: Sequence[Tensor]) -> Forward:
    """Capture `forward` as a CUDA graph. Its kernels are so small that launch overhead would dominate."""
    with _CAPTURE_LOCK:
        input_buffers = [tensor.cuda() for tensor in example_inputs]
        cuda_graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            forward(*input_buffers)  # Warm-up: lazy library initialization cannot be captured.
        with torch.cuda.graph(cuda_graph, stream=stream, capture_error_mode="thread_local"):
            output_buffers = forward(*input_buffers)

    def replay_graph(*inputs: Tensor) -> Sequence[Tensor]:
        for buffer, tensor in zip(input_buffers, inputs, strict=True):
            buffer.copy_(tensor)
        cuda_graph.replay()
        return output_buffers

    return replay_graph
