"""The outputs that hold masks as data: JSON Lines, COCO JSON, YOLO segmentation labels and DAVIS palette PNGs."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from figureground.errors import FiguregroundError, format_option
from figureground.media.formats import JSONL_EXTENSION
from figureground.media.labels import encode_label_image
from figureground.ops.polygon import trace_polygon
from figureground.render.records import create_coco_fields, create_record, list_instance_results
from figureground.segment.options import ImageOptions
from figureground.structures import Prediction

COCO_EXTENSION = "json"
YOLO_EXTENSION = "txt"
DOCUMENT_EXTENSIONS = (JSONL_EXTENSION, COCO_EXTENSION)
"""The formats in which one file holds any number of frames."""
TEXT_EXTENSIONS = (*DOCUMENT_EXTENSIONS, YOLO_EXTENSION)

_COCO_HEADER = {
    "info": {"description": "Model-labelled masks, written by figureground"},
    "licenses": [],
    "categories": [{"id": 1, "name": "subject", "supercategory": "subject"}],
}


def is_annotation_output(options: ImageOptions, extension: str) -> bool:
    """Return whether this module, and not the renderer, produces the output."""
    return extension in TEXT_EXTENSIONS or options.render == "labels"


def check_annotation_options(options: ImageOptions, extension: str) -> None:
    """Raise if `options` do not apply to an annotation output with `extension`."""
    if extension in TEXT_EXTENSIONS:
        for name in options.list_active_options(("crop", "background", "size", "margin", "shadow", "quality")):
            raise FiguregroundError(f".{extension} contains no image, so it does not take {format_option(name)}")
    elif options.render == "labels" and extension != "png":
        raise FiguregroundError(f"{format_option('render', 'labels')} writes palette PNG files, not .{extension}")


def encode_annotation(prediction: Prediction, extension: str) -> bytes:
    """Encode one prediction as a whole file: one of `TEXT_EXTENSIONS`, or "png" for its labels."""
    if extension == YOLO_EXTENSION:
        return _format_yolo_labels(prediction).encode()
    if extension not in DOCUMENT_EXTENSIONS:
        return encode_label_image(prediction.labels)
    file, path = io.BytesIO(), prediction.frame.path
    document = create_document(file, extension)
    document.add_prediction(prediction, path.name if path and prediction.frame.name else None)
    document.finalize()
    return file.getvalue()


def _format_yolo_labels(prediction: Prediction) -> str:
    """Format a line per present instance: class 0, and its polygon's pixel centers divided by the frame's size."""
    height, width = prediction.frame.rgb.shape[:2]
    lines = []
    for instance in list_instance_results(prediction):
        if instance.box:
            coordinates = (trace_polygon(instance.mask) + 0.5) / (width, height)
            lines.append(f"0 {' '.join(f'{value:.6f}' for value in coordinates.ravel())}\n")
    return "".join(lines)


class Document(ABC):
    """Streams predictions to a seekable `file`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    @abstractmethod
    def add_prediction(self, prediction: Prediction, file_name: str | None) -> None:
        """Append one image or frame. `file_name` names it in formats that refer to image files."""

    @contextmanager
    def roll_back_on_error(self) -> Iterator[None]:
        """Remove the predictions that the block added, if it raises."""
        offset = self._file.tell()
        try:
            yield
        except Exception:
            self._file.truncate(self._file.seek(offset))
            raise

    def finalize(self) -> None:
        """Write whatever follows the last prediction, and flush the file."""
        self._file.flush()


class _JsonLinesDocument(Document):
    def add_prediction(self, prediction: Prediction, file_name: str | None) -> None:
        self._file.write(json.dumps(create_record(prediction)).encode() + b"\n")


class _CocoDocument(Document):
    """Streams COCO's `annotations` to a seekable `file`. Only the entries of `images` stay in memory."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._images: list[str] = []
        self._annotation_count = 0
        file.write(json.dumps(_COCO_HEADER).removesuffix("}").encode() + b', "annotations": [')

    def add_prediction(self, prediction: Prediction, file_name: str | None) -> None:
        frame, image_id = prediction.frame, len(self._images) + 1
        height, width = frame.rgb.shape[:2]
        image = {"id": image_id, "file_name": file_name or f"{frame.index:05d}.png", "width": width, "height": height}
        self._images.append(json.dumps(image | {"frame_index": frame.index, "time": frame.time}))
        for instance in list_instance_results(prediction):
            if instance.box:
                annotation = {
                    "id": self._annotation_count + 1,
                    "image_id": image_id,
                    "category_id": 1,
                    "iscrowd": 0,
                    "instance_id": instance.id,
                    "score": round(instance.confidence, 4),
                    **create_coco_fields(instance.mask),
                }
                self._file.write((b",\n" if self._annotation_count else b"\n") + json.dumps(annotation).encode())
                self._annotation_count += 1

    @contextmanager
    def roll_back_on_error(self) -> Iterator[None]:
        image_count, annotation_count = len(self._images), self._annotation_count
        try:
            with super().roll_back_on_error():
                yield
        except Exception:
            del self._images[image_count:]
            self._annotation_count = annotation_count
            raise

    def finalize(self) -> None:
        self._file.write(b'\n], "images": [\n' + ",\n".join(self._images).encode() + b"\n]}\n")
        super().finalize()


def create_document(file: BinaryIO, extension: str) -> Document:
    """Start a document in one of `DOCUMENT_EXTENSIONS`."""
    return _CocoDocument(file) if extension == COCO_EXTENSION else _JsonLinesDocument(file)
