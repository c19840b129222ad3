"""The `image` command."""

from typing import Annotated

from cyclopts import Parameter

from figureground.cli.rendering import Device, ModelName, OutputPath, render_sources
from figureground.segment.options import ImageOptions, Options


def image(
    *sources: str,
    out: OutputPath,
    options: Annotated[ImageOptions | None, Parameter(name="*")] = None,
    model: ModelName = "base",
    device: Device = "auto",
) -> None:
    """Segment the subject in images, with or without depth.

    .png, .webp, .tif and .avif keep transparency; .jpg is composited over a background.

    Args:
        sources: Image files, directories of images, or - for stdin.
    """
    render_sources("image", sources, out, Options(**vars(options or ImageOptions())), model, device)
