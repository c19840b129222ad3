"""The `video` command."""

from typing import Annotated

from cyclopts import Parameter

from figureground.cli.rendering import Device, ModelName, OutputPath, render_sources
from figureground.segment.options import Options


def video(
    *sources: str,
    out: OutputPath,
    options: Annotated[Options | None, Parameter(name="*")] = None,
    model: ModelName = "base",
    device: Device = "auto",
) -> None:
    """Segment the subject in videos, frame directories or a camera stream.

    .mov and .webm keep transparency; .mp4 is composited over a background. Audio and timestamps are kept.

    Args:
        sources: Video files, directories of frames or of videos, a camera index, or - for stdin.
    """
    render_sources("video", sources, out, options or Options(), model, device)
