"""Lists the frames and masks of a video data set.

A directory's sequence key is its relative path without the components that `DATASET_LAYOUTS` lists (Annotations, Imgs,
480p). A frame directory and a mask directory with the same key form one sequence.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from figureground.datasets.images import get_sample_name
from figureground.datasets.layouts import (
    JPEG_SUFFIXES,
    find_video_role_rank,
    index_files,
    normalize_name,
    parse_frame_number,
    walk_directories,
)
from figureground.datasets.masks import read_fbms_mask, read_mask
from figureground.datasets.splits import match_stored_names, read_split_file
from figureground.errors import FiguregroundError, format_truncated_list
from figureground.media.listing import IMAGE_SUFFIXES, list_files

SequenceKey = tuple[str, ...]

_YOUTUBE_CLASSES = {"aeroplane", "bird", "boat", "car", "cat", "cow", "dog", "horse", "motorbike", "train"}
_SPLIT_PATTERNS = {"train": r"train(ing)?(set)?", "val": r"val(idation)?(set)?", "test": r"test(ing)?(set)?"}
DAVIS16_VAL = frozenset(
    "blackswan bmx-trees breakdance camel car-roundabout car-shadow cows dance-twirl dog drift-chicane "  # noqa: SIM905
    "drift-straight goat horsejump-high kite-surf libby motocross-jump paragliding-launch parkour scooter-black "
    "soapbox".split()
)


@dataclass(frozen=True)
class VideoSequence:
    """One sequence of a video data set.

    Attributes:
        name: Unique in its data set, such as "blackswan" or "cat/0003".
        frames: All frames in order, labeled or not. Empty if the data set has only masks.
        masks: The mask of each labeled frame, by index into `frames`, in order.
        class_name: The object class, if the data set has classes.
    """

    name: str
    frames: tuple[Path, ...]
    masks: dict[int, Path]
    class_name: str | None = None

    def read_mask(self, frame_index: int) -> np.ndarray:
        """Read the mask of one frame as (H, W) bool."""
        path = self.masks[frame_index]
        return read_fbms_mask(path) if _is_fbms_mask(path) else read_mask(path)


def list_video_sequences(
    root: Path | str, split: str | None = None, mask_directory: Path | None = None
) -> list[VideoSequence]:
    """List a data set's labeled sequences, sorted by name.

    Args:
        root: The data set's directory.
        split: "train", "val", another split file or directory of the data set, or the path of a split file. None and
            "all" select every sequence, as do "train" and "val" if the data set has no splits.
        mask_directory: Masks that override the data set's own, with one subdirectory per sequence.
    """
    root = Path(root)
    directories = list(walk_directories(root))
    mask_directories = [
        path for path in directories if find_video_role_rank(path.relative_to(root), "mask") is not None
    ]
    frames_by_key = _group_by_sequence(root, sorted(set(directories) - set(mask_directories)))
    if mask_directory:
        masks_by_key = _group_by_sequence(mask_directory, list(walk_directories(mask_directory)))
    elif not (masks_by_key := _group_by_sequence(root, mask_directories)):
        masks_by_key = {key: files for key, files in frames_by_key.items() if _is_mask_candidate(files[0], root)}
        frames_by_key = {}
    if not masks_by_key:
        raise FiguregroundError(
            f"found no masks in {mask_directory or root}: expected directories such as frames/NAME/ and masks/NAME/"
        )
    keys = _select_split(root, directories, masks_by_key, split) if split and split != "all" else list(masks_by_key)
    frames_by_name = _index_by_sequence_name(frames_by_key)
    sequences = []
    for key, name in _assign_sequence_names(keys).items():
        frames = frames_by_key.get(key) or (frames_by_name.get(name, []) if mask_directory else [])
        class_name = youtube_key[0] if (youtube_key := _find_youtube_key(key)) else None
        masks = _match_masks_to_frames(frames, masks_by_key[key])
        sequences.append(VideoSequence(name or root.resolve().name, tuple(frames), masks, class_name))
    return sorted(sequences, key=lambda sequence: sequence.name)


def list_sequence_files(root: Path) -> dict[str, list[Path]]:
    """Return the image files under `root` by sequence name. Files directly in `root` have the name ""."""
    return _index_by_sequence_name(_group_by_sequence(root, list(walk_directories(root))))


def _is_mask_candidate(file: Path, root: Path) -> bool:
    """Return whether `file` may be a mask, given that no directory under `root` has the mask role."""
    if find_video_role_rank(Path(root.resolve().name), "mask") is not None:
        return True
    is_jpeg = file.suffix.lower() in JPEG_SUFFIXES
    return not is_jpeg and find_video_role_rank(file.relative_to(root).parent, "image") is None


def _group_by_sequence(root: Path, directories: list[Path]) -> dict[SequenceKey, list[Path]]:
    """Return the image files of the preferred directory for each sequence key."""
    preferred: dict[SequenceKey, tuple[tuple[int, ...], list[Path]]] = {}
    for directory in directories:
        if files := list_files(directory):
            relative_path = directory.relative_to(root)
            components = Path(re.sub(r"(^|/)data/(\d+)/shots/", r"\1\2/", relative_path.as_posix())).parts
            key = tuple(
                part for part in components if find_video_role_rank(Path(part), "mask", "image", "ignored") is None
            )
            # Prefer 480p, then the earlier mask name. The file count selects YouTube-Objects' full video over the
            # subset of frames beside its masks.
            sort_key = (
                find_video_role_rank(relative_path, "ignored") or 0,
                find_video_role_rank(relative_path, "mask") or 0,
                -len(files),
            )
            if key not in preferred or sort_key < preferred[key][0]:
                preferred[key] = sort_key, files
    return {key: files for key, (_, files) in preferred.items()}


def _find_youtube_key(key: SequenceKey) -> SequenceKey | None:
    """Return the (class, video) or (class, video, shot) suffix of a YouTube-Objects key, or None for any other key."""
    for suffix in (key[-2:], key[-3:]):
        if len(suffix) > 1 and suffix[0] in _YOUTUBE_CLASSES and re.fullmatch(r"\d{4}(/\d{3})?", "/".join(suffix[1:])):
            return suffix
    return None


def _assign_sequence_names(keys: list[SequenceKey]) -> dict[SequenceKey, str]:
    """Name each key by its last component (class/video in YouTube-Objects), or in full if that is not unique."""
    short_names = {key: "/".join((_find_youtube_key(key) or key[-1:])[:2]) for key in keys}
    name_counts = Counter(short_names.values())
    return {key: name if name_counts[name] == 1 else "/".join(key) for key, name in short_names.items()}


def _index_by_sequence_name(files_by_key: dict[SequenceKey, list[Path]]) -> dict[str, list[Path]]:
    return {name: files_by_key[key] for key, name in _assign_sequence_names(list(files_by_key)).items()}


def _select_split(
    root: Path, directories: list[Path], masks_by_key: dict[SequenceKey, list[Path]], split: str
) -> list[SequenceKey]:
    """Select keys by a split file, else by a split directory, else by the standard DAVIS 2016 split."""
    keys = list(masks_by_key)
    names = _assign_sequence_names(keys)
    image_sets = [path for path in directories if path.name == "ImageSets"]
    davis_paths = [path / variant / f"{split}.txt" for path in image_sets for variant in ("480p", "2016", "2017", "")]
    if split_path := next(
        (path for path in (*davis_paths, root / f"{split}.txt", Path(split)) if path.is_file()), None
    ):
        listed_names = _read_listed_sequences(split_path, _index_by_sequence_name(masks_by_key))
        return [key for key in keys if names[key] in listed_names]

    def filter_by_ancestor(pattern: str) -> list[SequenceKey]:
        ancestors = {key: key[: -len(_find_youtube_key(key) or key[-1:])] for key in keys}
        return [key for key in keys if any(re.fullmatch(pattern, normalize_name(part)) for part in ancestors[key])]

    # Papers refer to FBMS's Testset as "val".
    for name in (split, "test") if split == "val" else (split,):
        if selected_keys := filter_by_ancestor(_SPLIT_PATTERNS.get(name, re.escape(normalize_name(name)))):
            return selected_keys
    if split in ("train", "val") and not filter_by_ancestor("|".join(_SPLIT_PATTERNS.values())):
        if DAVIS16_VAL.issubset(names.values()):
            return [key for key in keys if (names[key] in DAVIS16_VAL) == (split == "val")]
        if not any(list(path.rglob("*.txt")) for path in image_sets):
            return keys
    raise FiguregroundError(f'{root} has no file or directory for the split "{split}": "all" selects every sequence')


def _read_listed_sequences(split_path: Path, masks_by_name: dict[str, list[Path]]) -> set[str]:
    """Return the sequence names in a split file. DAVIS 2016 lists every frame's path; other data sets list names."""
    stems_by_name = defaultdict[str, set[str]](set)
    for components in read_split_file(split_path):
        file = Path(components[-1])
        is_frame = len(components) > 1 and file.suffix.lower() in IMAGE_SUFFIXES
        stems_by_name[components[-2] if is_frame else "/".join(components)].update([file.stem] if is_frame else [])
    names, missing_entries = match_stored_names(stems_by_name, masks_by_name), []
    for listed_name, name in sorted(names.items()):
        if name not in masks_by_name:
            missing_entries.append(name)
            continue
        mask_stems = {mask.stem for mask in masks_by_name[name]}
        listed_stems = set(match_stored_names(stems_by_name[listed_name], mask_stems).values())
        missing_entries += [f"{name}/{stem}" for stem in sorted(listed_stems - mask_stems)]
    if missing_entries:
        raise FiguregroundError(
            f"the data set has no masks for these entries of {split_path}: {format_truncated_list(missing_entries)}"
        )
    return set(names.values())


def _is_fbms_mask(path: Path) -> bool:
    return path.suffix.lower() in (".ppm", ".pgm") and normalize_name(path.parent.name) == "groundtruth"


def _match_masks_to_frames(frames: list[Path], masks: list[Path]) -> dict[int, Path]:
    """Return `masks` by index into `frames`, matched by sample name or else by frame number."""
    if fbms_masks := [mask for mask in masks if _is_fbms_mask(mask) and "PROB" not in mask.name]:
        masks = [mask for mask in fbms_masks if mask.suffix.lower() == ".ppm"] or fbms_masks
    index_files(masks, get_sample_name)  # Raises on duplicates.
    if not frames:
        return dict(enumerate(masks))
    for get_key in (get_sample_name, parse_frame_number):
        frame_indices = {get_key(frame): index for index, frame in enumerate(frames)}
        masks_by_index = {frame_indices[get_key(mask)]: mask for mask in masks if get_key(mask) in frame_indices}
        if len(frame_indices) == len(frames) and len(masks_by_index) == len(masks):
            return dict(sorted(masks_by_index.items()))
    mask_numbers = [parse_frame_number(mask) or 0 for mask in masks]
    # FBMS always labels the first frame, so the lowest mask number is index 0.
    if fbms_masks and max(mask_numbers) - min(mask_numbers) < len(frames):
        return {number - min(mask_numbers): mask for number, mask in zip(mask_numbers, masks, strict=True)}
    frames_by_name = index_files(frames, get_sample_name)
    unmatched_names = format_truncated_list(mask.name for mask in masks if get_sample_name(mask) not in frames_by_name)
    raise FiguregroundError(f"masks in {masks[0].parent} match no frame in {frames[0].parent}: {unmatched_names}")
