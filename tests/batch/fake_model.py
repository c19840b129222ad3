"""A replacement for `figureground.load` that Ray's workers can import."""

import os
import time
from pathlib import Path

from fakes import FakeSegmenter

from figureground.api import Model


class CrashingSegmenter(FakeSegmenter):
    """Crashes its process depending on the frame width, and writes a marker file in `marker_directory`.

    Width 66 crashes every worker. Width 64 crashes the first worker that reaches frame 8. Width 62 makes that worker
    write its parent's PID to the marker file, and sleep until it is killed.
    """

    def __init__(self, marker_directory):
        super().__init__(lookahead=0)
        self.marker_directory = marker_directory

    def segment_image(self, frame, settings):
        width, marker_path = frame.rgb.shape[1], self.marker_directory / "crash-marker"
        if width == 66:
            os._exit(1)
        if width in (62, 64) and frame.index == 8 and not marker_path.exists():
            marker_path.write_text(str(os.getppid()))
            time.sleep(600 if width == 62 else 0)
            os._exit(1)
        return super().segment_image(frame, settings)


def load_model(*_):
    marker_directory = Path(os.environ["TEST_MARKER_DIRECTORY"])
    with (marker_directory / "loader-pids").open("a") as file:
        print(os.getpid(), file=file)
    return Model(CrashingSegmenter(marker_directory))
