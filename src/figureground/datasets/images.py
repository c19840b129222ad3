"""Lists the images, masks and depth maps of an image data set."""

import re
from dataclasses import dataclass
from pathlib import Path

from figureground.datasets.layouts import JPEG_SUFFIXES, find_image_role_directories, index_files, list_subdirectories
from figureground.datasets.splits import match_stored_names, read_split_file
from figureground.errors import FiguregroundError, format_truncated_list
from figureground.media.listing import DEPTH_SUFFIXES, IMAGE_SUFFIXES, list_files
from figureground.structures import DepthNear

_ROLE_SUFFIX = re.compile(r"[_-](gt|mask|depth|ori|rgb)$", re.IGNORECASE)


@dataclass(frozen=True)
class ImageSample:
    """The files of one sample of an image data set. A missing file is None.

    Attributes:
        name: The files' common stem.
        depth_near: The depth map's polarity. It varies between distributions of one data set, so the default is "auto".
    """

    name: str
    image: Path | None
    mask: Path | None
    depth: Path | None = None
    depth_near: DepthNear = "auto"


def list_image_samples(
    root: Path | str, mask_directory: Path | None = None, depth_near: DepthNear = "auto"
) -> list[ImageSample]:
    """List a data set's samples, sorted by name. Files are paired by stem.

    Args:
        root: The parent of the image, mask and depth directories, or a directory of masks.
        mask_directory: Masks that override the data set's own.
        depth_near: The polarity of the data set's depth maps.
    """
    root = Path(root)
    directories = find_image_role_directories(root, include_masks=not mask_directory)
    # Descend through the single top-level directory that an extracted archive may have.
    while not directories and not list_files(root) and len(subdirectories := list_subdirectories(root)) == 1:
        root = subdirectories[0]
        directories = find_image_role_directories(root, include_masks=not mask_directory)
    images = _index_directory(directories.get("image"))
    depth_maps = _index_directory(directories.get("depth"), DEPTH_SUFFIXES)
    masks = _index_directory(mask_directory or directories.get("mask"))
    if not images and (root_files := list_files(root)):
        image_files = [file for file in root_files if masks or file.suffix.lower() in JPEG_SUFFIXES]
        other_files = sorted(set(root_files) - set(image_files))
        images = index_files(image_files, get_sample_name) if masks or other_files else {}
        masks = masks or index_files(other_files or image_files, get_sample_name)
    if not images and not masks:
        dataset_names = [path.name for path in list_subdirectories(root) if find_image_role_directories(path)]
        remedy = (
            f"pass one of the data sets in it, such as {format_truncated_list(dataset_names)}"
            if dataset_names
            else "expected directories such as images/ and masks/"
        )
        raise FiguregroundError(f"found no images or masks in {root}: {remedy}")
    names = sorted(images.keys() | masks.keys())
    return [ImageSample(name, images.get(name), masks.get(name), depth_maps.get(name), depth_near) for name in names]


def filter_by_split(samples: list[ImageSample], root: Path, split: str) -> list[ImageSample]:
    """Return the samples that the split file lists: `root`/`split`.txt, or else the path `split`.

    Returns all of `samples` if `split` is "all", or is "val" and has no file.
    """
    split_path = next((path for path in (root / f"{split}.txt", Path(split)) if path.is_file()), None)
    if split == "all" or (split == "val" and not split_path):
        return samples
    if not split_path:
        raise FiguregroundError(
            f'split must be the path of a split file or the stem of a .txt in {root}, got "{split}"'
        )
    entries = (Path(components[-1]) for components in read_split_file(split_path))
    listed_names = {get_sample_name(path) if path.suffix.lower() in IMAGE_SUFFIXES else path.name for path in entries}
    listed_names = set(match_stored_names(listed_names, [sample.name for sample in samples]).values())
    if missing_names := sorted(listed_names - {sample.name for sample in samples if sample.mask}):
        raise FiguregroundError(
            f"{split_path} lists images that have no mask in {root}: {format_truncated_list(missing_names)}"
        )
    return [sample for sample in samples if sample.name in listed_names]


def get_sample_name(path: Path) -> str:
    """Return the stem of `path` without a role suffix such as `_GT` or `_depth`."""
    return _ROLE_SUFFIX.sub("", path.stem)


def _index_directory(directory: Path | None, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    return index_files(list_files(directory, suffixes), get_sample_name) if directory else {}
