"""Runs the frozen stages that precede a task's trainable stage, and caches their outputs."""

from collections.abc import Callable

import torch

from figureground.training.msaps.stages import MsapsStages
from figureground.training.sample_cache import SampleCache
from figureground.training.task import Batch, Sample, collate_samples


class FrozenPrefix:
    """The frozen stages of a task.

    Args:
        stages: The network, whose initial checkpoint identifies the frozen weights.
        compute_outputs: Runs the frozen stages on a batch. Its result must have the key "static".
    """

    def __init__(self, stages: MsapsStages, compute_outputs: Callable[[Batch], Batch]) -> None:
        self._stages, self._compute_outputs = stages, compute_outputs

    def cache_outputs(self, inputs: SampleCache) -> SampleCache:
        """Cache the outputs for `inputs` in float16. On a GPU, or if `inputs` is not on disk, return it unchanged."""
        if not inputs.key or self._stages.device.type != "cpu":
            return inputs

        def create_sample(index: int) -> Sample:
            with torch.no_grad():
                outputs = self._compute_outputs(collate_samples([inputs[index]], self._stages.device))
            return {
                key: (tensor.half() if tensor.is_floating_point() else tensor)[0].cpu().numpy()
                for key, tensor in outputs.items()
            }

        assert self._stages.initial_checkpoint
        key = inputs.key, self._stages.initial_checkpoint.digest
        return SampleCache(f"{inputs.name}-read", len(inputs), create_sample, key).populate_cache()

    def get_outputs(self, batch: Batch) -> Batch:
        """Return the outputs for a batch from `cache_outputs`, computing them if they were not cached."""
        return batch if self.has_outputs(batch) else self._compute_outputs(batch)

    @staticmethod
    def has_outputs(batch: Batch) -> bool:
        """Return whether `batch` holds cached outputs, as opposed to inputs."""
        return "static" in batch
