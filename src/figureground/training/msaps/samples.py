"""The keys of MS-APS samples and batches.

Sample caches store these spellings. The other keys are those of `training.sample_keys`, "mask", "prompt", "flow",
"tokens", "static", "motion" and "SOURCE.LEVEL".
"""

from torch import Tensor

from figureground.training.task import Batch

DISTRACTOR_MASK_KEY = "rival"
"""The (H, W) uint8 mask of a second subject. A sample that has this key always gets a prompt."""
TARGET_KEY = "truth"
"""The (1, h, w) mask in [0, 1], at the flow's resolution."""


def get_target(batch: Batch) -> Tensor:
    """Return the batch's uint8 masks as (B, 1, H, W) floats in [0, 1]."""
    return batch["mask"][:, None] / 255
