"""Video sources other than video files: frame directories, iterables of images and cameras."""

import time
from collections.abc import Generator, Iterable, Sequence, Sized
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path

import cv2

from figureground.errors import FiguregroundError
from figureground.media.images.reader import ImageSource, open_image, read_image
from figureground.media.listing import index_by_stem, list_files
from figureground.media.recordings import Recording, find_recording
from figureground.media.validation import MAX_FRAME_PIXELS, check_pixel_count
from figureground.media.video.source import TimeRange, VideoSource
from figureground.run_warnings import report_warning
from figureground.structures import Frame


class ImageIterable(VideoSource):
    """An iterable of `read_image` inputs, at a constant frame rate."""

    def __init__(self, images: Iterable[ImageSource], frame_rate: Fraction, name: str = "the frames") -> None:
        self._images, self.frame_rate, self.time_base, self.name = images, frame_rate, 1 / frame_rate, name
        self.duration = float(len(images) / frame_rate) if isinstance(images, Sized) else None
        self.repeatable = isinstance(images, Sequence)

    def read_frames(self, time_range: TimeRange) -> Generator[Frame, None, None]:
        for index, frame_image in enumerate(self._images):
            if not time_range.starts_after(timestamp := index * self.time_base):
                yield _add_timing(read_image(frame_image), index, timestamp, self.time_base, has_timestamps=False)
            if time_range.ends_by(timestamp + self.time_base):
                return

    def read_frame_range(self, start_index: int, stop_index: int) -> Generator[Frame, None, None]:
        return self.read_frames(TimeRange(float(start_index * self.time_base), float(stop_index * self.time_base)))


class FrameDirectory(ImageIterable):
    """A directory with one image per frame, all of the same size.

    Attributes:
        depth_paths: Maps frames to their depth maps if the directory is an RGB-D recording, and is otherwise empty.
    """

    def __init__(self, directory: Path, frame_rate: Fraction) -> None:
        recording = find_recording(directory) or Recording(list_files(directory), {})
        self.files, self.depth_paths = list(index_by_stem(recording.image_paths).values()), recording.depth_paths
        if not self.files:
            raise FiguregroundError(f"{directory} contains no images")
        super().__init__(self.files, frame_rate, str(directory))
        first_size = _read_stored_size(self.files[0])
        for file in self.files:
            # Accept a transposed size, because the header does not always give the orientation.
            if sorted(size := _read_stored_size(file)) != sorted(first_size):
                raise create_size_mismatch_error(file, size, first_size)

    @classmethod
    def is_valid(cls, directory: Path) -> bool:
        """Return whether the images in `directory` can be the frames of one video."""
        try:
            cls(directory, Fraction(1))
        except FiguregroundError:
            return False
        return True


class Camera(VideoSource):
    """A camera, by device index. Frames get their capture time; those that arrive during processing are dropped."""

    repeatable = False

    def __init__(self, device_index: int, frame_rate: Fraction) -> None:
        self._device_index, self.name = device_index, f"camera {device_index}"
        self.frame_rate, self.time_base = frame_rate, Fraction(1, 1000)

    def read_frames(self, time_range: TimeRange) -> Generator[Frame, None, None]:
        capture = cv2.VideoCapture(self._device_index)
        try:
            if not capture.isOpened():
                raise FiguregroundError(f"cannot open {self.name}: check that it is connected, allowed and not in use")
            capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
            start_time, timestamp = None, -self.time_base
            for index in count():
                succeeded, bgr = capture.read()
                if not succeeded:
                    if index:
                        message = f"{self.name} stopped delivering frames after {float(timestamp):.2f} s"
                        report_warning("camera_stopped", message)
                    return
                now = time.monotonic()
                start_time = now if start_time is None else start_time
                timestamp = max(round(1000 * (now - start_time)) * self.time_base, timestamp + self.time_base)
                if time_range.ends_by(timestamp):
                    return
                if not time_range.starts_after(timestamp):
                    frame = Frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
                    yield _add_timing(frame, index, timestamp, 1 / self.frame_rate, has_timestamps=True)
        finally:
            capture.release()


def create_size_mismatch_error(name: object, size: tuple[int, int], first_size: tuple[int, int]) -> FiguregroundError:
    """Create the error for a frame whose `size`, (width, height), differs from `first_size`."""
    return FiguregroundError(
        f"{name} is {size[0]}x{size[1]} but the first frame is {first_size[0]}x{first_size[1]}: "
        "a video's frames must have the same size; use `image` for independent images"
    )


def _read_stored_size(path: Path) -> tuple[int, int]:
    with open_image(path) as image:
        check_pixel_count(path, image.size, MAX_FRAME_PIXELS)
        return image.size


def _add_timing(frame: Frame, index: int, timestamp: Fraction, duration: Fraction, has_timestamps: bool) -> Frame:
    time = float(timestamp) if has_timestamps else None
    return replace(frame, index=index, time=time, source_timestamp=timestamp, duration=duration)
