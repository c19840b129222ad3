"""The input sizes of the SAM 2.1 graphs."""

from enum import IntEnum

SAM_INPUT_SIZE = 672
"""SAM reads only an instance's ROI, so it needs less than its usual 1024. Its attention windows divide this size."""
SAM_POINT_COUNT = 5

TRACKER_INPUT_SIZE = 512
"""The input size of the graphs that segment and track prompted instances."""
PROMPT_SLOT_COUNT = 12
"""The number of points that one decoder call takes. A box takes two."""
MEMORY_SLOT_COUNT = 3
"""The number of frames that memory attention reads: the prompted one, and the most recent keyframes."""
POINTER_SLOT_COUNT = 8
"""The number of object pointers that memory attention reads."""


class PointLabel(IntEnum):
    """The meaning of a slot in the decoder's `points`."""

    NEGATIVE = 0
    POSITIVE = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3
    PADDING = 4
    """SAM's "not a point" token, which ends every prompt."""
    UNUSED = 5
    """Excluded from attention."""
