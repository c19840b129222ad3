"""Every private import of the compatibility tests. When code moves, update this module and no other."""

from figureground.datasets.videos import DAVIS16_VAL
from figureground.models.checkpoint import UNRECORDED_SPLIT_METHOD, Checkpoint
from figureground.models.configs.sam import SAM_INPUT_SIZE
from figureground.models.specs import MODEL_SPECS, open_checkpoint
from figureground.runtime.graph_cache import load_compiled_graph
from figureground.training.recipe_loader import read_recipe
from figureground.training.splits import split_images, split_reserved_images, split_rgbd_pairs, split_videos


def get_checkpoint_digest(model):
    """Return the verified digest of a bundled model's name or a checkpoint path."""
    return open_checkpoint(model).digest


def override_bundled_digests(monkeypatch, digests):
    """Make each bundled checkpoint report `digests[name]`. Other checkpoints report their own digest."""
    digests_by_path = {MODEL_SPECS[name].primary_checkpoint: digest for name, digest in digests.items()}
    compute_digest = Checkpoint.digest.func
    monkeypatch.setattr(
        Checkpoint, "digest", property(lambda self: digests_by_path.get(self.path) or compute_digest(self))
    )


def get_sam_graphs():
    """Return the serialized ONNX graphs that together run SAM on a CPU."""
    return [load_compiled_graph(open_checkpoint("best"), "sam", SAM_INPUT_SIZE)]


def parse_recipe(name, overrides):
    """Return a validated recipe as JSON values, under the keys that a user writes."""
    return read_recipe(name, overrides)[1].to_stored()


def get_split_members(image_directory, video_directory):
    """Return the sample names of each split, as a run that resumes from a format-1 file assigns them."""
    method = UNRECORDED_SPLIT_METHOD
    splits = {
        "images": (("train", "reserved", "validation"), split_images(image_directory, 500, 1500, method)),
        "motion_images": (
            ("train", "reserved", "validation"),
            split_reserved_images(image_directory, 500, 1500, method),
        ),
        "rgbd": (("train", "validation"), split_rgbd_pairs(image_directory, None, "dark", method)),
        "videos": (("train", "validation"), split_videos(video_directory, "train", [])),
    }
    return {
        f"{dataset}/{split}": [sample.name for sample in samples]
        for dataset, (split_names, subsets) in splits.items()
        for split, samples in zip(split_names, subsets, strict=True)
    } | {"davis16/validation": sorted(DAVIS16_VAL)}
