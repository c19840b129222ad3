"""Writes predictions as an image, a directory of frames or a video."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO

import cv2
import numpy as np

from figureground.concurrency import CODEC_THREAD_COUNT, BoundedExecutor, open_thread_pool
from figureground.errors import wrap_write_errors
from figureground.filesystem import atomic_write, atomic_write_directory
from figureground.media.formats import VIDEO_FORMATS, can_store_in_video
from figureground.media.gamut import SRGB, is_srgb
from figureground.media.images.writer import can_store_in_image, encode_image
from figureground.media.video.sequences import Camera
from figureground.media.video.writer import VideoWriter
from figureground.ops.image_ops import ImageOps
from figureground.render.jobs import VideoJob
from figureground.render.naming import get_frame_file_name
from figureground.render.renderer import EncodingFilter, FrameRenderer, RenderedImage
from figureground.render.visualization import get_instance_alphas
from figureground.structures import Box, ColorEncoding, Frame, Prediction

FrameSink = Callable[[Frame, RenderedImage], object]


def encode_prediction(prediction: Prediction, renderer: FrameRenderer, image_ops: ImageOps) -> bytes:
    """Return the content of one prediction's file, with the renderer's options and extension."""
    can_store = partial(can_store_in_image, renderer.extension)
    image = renderer.render_output(prediction, renderer.find_crop_box(prediction), image_ops, can_store)
    return _encode_rendered_image(prediction.frame, image, renderer)


def write_image(prediction: Prediction, output: Path | BinaryIO, renderer: FrameRenderer, image_ops: ImageOps) -> None:
    """Write `encode_prediction`'s bytes to a path, atomically, or to a binary file object, which stays open."""
    if not isinstance(output, Path):
        with wrap_write_errors("the file object"):
            output.write(encode_prediction(prediction, renderer, image_ops))
        return
    with atomic_write(output, renderer.options.overwrite) as temporary_path, wrap_write_errors(output):
        temporary_path.write_bytes(encode_prediction(prediction, renderer, image_ops))


def write_video(predictions: Iterator[Prediction], job: VideoJob, renderer: FrameRenderer, image_ops: ImageOps) -> None:
    """Write a video's predictions as they arrive. Rendering and encoding run on other threads."""
    thread_count = 1 if renderer.background and renderer.background.is_sequential else CODEC_THREAD_COUNT
    open_sink = _open_directory_sink if job.writes_frames else _open_video_sink
    can_store = _get_encoding_filter(job, renderer)

    def write_frame(frame: Frame, image: Future[RenderedImage]) -> None:
        with wrap_write_errors(job.output_path):
            sink(frame, image.result())

    def submit_prediction(prediction: Prediction) -> None:
        image = render_pool.submit(renderer.render_output, prediction, None, image_ops, can_store)
        encode_pool.submit(write_frame, prediction.frame, image)

    with (
        open_sink(job, renderer) as sink,
        open_thread_pool(thread_count) as render_pool,
        BoundedExecutor(thread_count if job.writes_frames else 1) as encode_pool,
    ):
        if renderer.options.crop:
            for frame, alphas, crop_box in _replay_with_crop_box(predictions, job, renderer):
                image = render_pool.submit(renderer.render_mattes, frame, alphas, crop_box, image_ops, can_store)
                encode_pool.submit(write_frame, frame, image)
        else:
            consume_predictions(predictions, job, submit_prediction)


def _get_encoding_filter(job: VideoJob, renderer: FrameRenderer) -> EncodingFilter:
    if job.writes_frames:
        return partial(can_store_in_image, renderer.extension)
    return partial(can_store_in_video, renderer.extension, has_alpha=renderer.background is None)


def _encode_rendered_image(frame: Frame, image: RenderedImage, renderer: FrameRenderer) -> bytes:
    return encode_image(image.pixels, renderer.extension, image.encoding, frame.dpi, renderer.options.quality)


def is_recording(job: VideoJob) -> bool:
    """Return whether the source is a camera, whose frames cannot be read again after an error."""
    return isinstance(job.video.source, Camera)


def consume_predictions(
    predictions: Iterator[Prediction], job: VideoJob, consume: Callable[[Prediction], object]
) -> None:
    """Call `consume` on each of `predictions`."""
    consume(next(predictions))
    # Ctrl-C is the normal end of a camera recording, so the frames so far are kept.
    with suppress(KeyboardInterrupt) if is_recording(job) else nullcontext():
        for prediction in predictions:
            consume(prediction)


@contextmanager
def _open_directory_sink(job: VideoJob, renderer: FrameRenderer) -> Iterator[FrameSink]:
    def write_frame(frame: Frame, image: RenderedImage) -> None:
        path = directory / get_frame_file_name(frame, job.video, renderer.extension)
        with path.open("xb") as file:  # Exclusive, in case the file system folds two names into one.
            file.write(_encode_rendered_image(frame, image, renderer))

    overwrite = renderer.options.overwrite
    with atomic_write_directory(job.output_path, overwrite, keep_on_error=is_recording(job)) as directory:
        yield write_frame


@contextmanager
def _open_video_sink(job: VideoJob, renderer: FrameRenderer) -> Iterator[FrameSink]:
    options, video_format = renderer.options, VIDEO_FORMATS[renderer.extension]
    stream_format: tuple[ColorEncoding, np.dtype] | None = None

    def write_frame(frame: Frame, image: RenderedImage) -> None:
        nonlocal stream_format  # A stream has one encoding, but its source's frames need not.
        stream_format = stream_format or (SRGB if is_srgb(image.encoding) else image.encoding, image.pixels.dtype)
        writer.write_frame(frame, image.convert_pixels(*stream_format), stream_format[0])

    with (
        atomic_write(job.output_path, options.overwrite, keep_on_error=is_recording(job)) as temporary_path,
        closing(VideoWriter(temporary_path, video_format, job.video, options.quality)) as writer,
    ):
        yield write_frame
        with wrap_write_errors(job.output_path):
            writer.finalize()


def _replay_with_crop_box(
    predictions: Iterable[Prediction], job: VideoJob, renderer: FrameRenderer
) -> Iterator[tuple[Frame, dict[int, np.ndarray], Box | None]]:
    """Spool the mattes to disk. Then decode the video again, and yield each frame, its mattes and the union box."""
    crop_box: Box | None = None
    with tempfile.TemporaryFile(buffering=0) as spool:
        for prediction in predictions:
            if box := renderer.find_crop_box(prediction):
                crop_box = box.union(crop_box or box)
            alphas = get_instance_alphas(prediction)
            with wrap_write_errors(tempfile.gettempdir()):
                np.save(spool, list(alphas))
                for alpha in alphas.values():
                    np.save(spool, cv2.imencode(".png", alpha)[1])
        spool.seek(0)
        with closing(job.video.read_frames()) as frames:
            for frame in frames:
                yield frame, {int(instance_id): _load_alpha(spool) for instance_id in np.load(spool)}, crop_box


def _load_alpha(spool: IO[bytes]) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.load(spool), cv2.IMREAD_GRAYSCALE))
