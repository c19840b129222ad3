"""Measures prompted tracking. DAVIS is the directory of DAVIS 2017; only train sequences are read.

python benchmarks/prompts.py speed DAVIS       the frame rate against SAM 2.1 tiny, and the time of a click
python benchmarks/prompts.py crossing DAVIS    J where one subject is pasted passing in front of another
python benchmarks/prompts.py memory DAVIS      the resident memory over 3,000 frames
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

import figureground
from figureground import Prompt
from figureground.concurrency import get_thread_count
from figureground.evaluation.jf import compute_jaccard
from figureground.media.images.reader import read_image
from figureground.media.labels import read_label_image
from figureground.structures import Box, Frame

SPEED_SEQUENCES = ("bear", "bmx-bumps", "dance-jump", "drift-turn", "flamingo")
SPEED_FRAME_COUNT = 33
CROSSINGS = (("hike", "elephant"), ("flamingo", "bear"), ("lucia", "rhino"), ("bear", "elephant"))
"""Each pair is the sequence of the hidden subject, and that of the subject in front."""
CROSSING_FRAME_COUNT = 41


def read_sequence(root: Path, name: str, frame_count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the first frames of a sequence, and their masks with the instances merged."""
    paths = sorted((root / "JPEGImages/480p" / name).glob("*.jpg"))[:frame_count]
    masks = [read_label_image(root / "Annotations/480p" / name / f"{path.stem}.png") > 0 for path in paths]
    return [read_image(path).rgb for path in paths], masks


def find_center(mask: np.ndarray) -> tuple[int, int]:
    """Return the (x, y) that is farthest from the mask's outline."""
    return cv2.minMaxLoc(cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1])[3]


def measure_speed(root: Path, model_name: str) -> None:
    """Time whole runs from an H.264 file and a box to PNG masks, and the peers' bare networks."""
    from peer import time_peer

    model, seconds = figureground.load(model_name, "cpu"), 0.0
    for index, name in enumerate(SPEED_SEQUENCES):
        frames, masks = read_sequence(root, name, SPEED_FRAME_COUNT)
        if index == 0:
            list(model.video(frames[:2], box=Box.from_mask(masks[0])))  # Creates the sessions.
        with tempfile.TemporaryDirectory() as directory:
            write_h264(path := Path(directory, "input.mp4"), frames)
            start = time.perf_counter()
            model.render(path, Path(directory, "masks"), render="mask", box=Box.from_mask(masks[0]))
            seconds += time.perf_counter() - start
    seconds /= len(SPEED_SEQUENCES) * SPEED_FRAME_COUNT

    editor, durations = model.segmenter.open_prompt_editor(Frame(frames[0]), draft=True), []
    x, y = find_center(masks[0])
    for offset in range(6):
        start = time.perf_counter()
        editor.segment_prompts([Prompt(points=[(x + offset, y)])])
        durations.append(time.perf_counter() - start)
    click_seconds, u2net_seconds = float(np.median(durations[1:])), time_peer(5)
    print(
        f"click: {click_seconds:.3f} s, {click_seconds / u2net_seconds:.2f} U2-Net passes; first {durations[0]:.2f} s"
    )
    peer_seconds = time_sam_peer(frames, Box.from_mask(masks[0]))
    print(f"{model_name}: {seconds:.3f} s a frame; SAM 2.1: {peer_seconds:.2f} s; ratio {peer_seconds / seconds:.1f}")


def write_h264(path: Path, frames: list[np.ndarray]) -> None:
    """Encode `frames` at 24 fps."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, options={"crf": "18", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())


def time_sam_peer(frames: list[np.ndarray], box: Box) -> float:
    """Return the seconds per frame of transformers' `Sam2VideoModel` at 1024 pixels, once its memory is full."""
    import torch
    from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

    from figureground.models.graph_specs.sam import SAM_WEIGHTS
    from figureground.networks.layers import normalize_images
    from figureground.networks.weights import load_transformers_model

    torch.set_num_threads(get_thread_count())
    network = load_transformers_model(Sam2VideoModel, Sam2VideoConfig(), SAM_WEIGHTS).eval()
    height, width = frames[0].shape[:2]
    video = normalize_images(torch.from_numpy(np.stack([cv2.resize(rgb, (1024, 1024)) for rgb in frames[:9]])))
    session = Sam2VideoInferenceSession(video, height, width, dtype=torch.float32)
    corners = torch.tensor(box).view(1, 1, 2, 2) * 1024 / torch.tensor([width, height])
    session.add_point_inputs(
        session.obj_id_to_idx(1), 0, {"point_coords": corners, "point_labels": torch.tensor([[[2, 3]]])}
    )
    session.obj_with_new_inputs, durations = [1], []
    with torch.inference_mode():
        for index in range(len(video)):
            start = time.perf_counter()
            network(session, frame_idx=index)
            durations.append(time.perf_counter() - start)
    return min(durations[-2:])


def create_crossing(root: Path, hidden_name: str, front_name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each frame and its labels: 1 on the hidden subject, and 2 on the one that crosses it from left to right."""
    hidden, front = (read_sequence(root, name, CROSSING_FRAME_COUNT) for name in (hidden_name, front_name))
    scale = Box.from_mask(hidden[1][0]).height / Box.from_mask(front[1][0]).height
    for index, (rgb, mask, front_rgb, front_mask) in enumerate(zip(*hidden, *front, strict=True)):
        box, front_box = Box.from_mask(mask), Box.from_mask(front_mask)
        shift = (2 * index / (CROSSING_FRAME_COUNT - 1) - 1) * (box.width + scale * front_box.width) / 2
        left = (box.left + box.right) / 2 + shift - scale * (front_box.left + front_box.right) / 2
        matrix = np.array([[scale, 0, left], [0, scale, box.bottom - scale * front_box.bottom]])
        pasted, alpha = (
            cv2.warpAffine(image, matrix, rgb.shape[1::-1]) for image in (front_rgb, np.float32(front_mask))
        )
        yield cv2.blendLinear(pasted, rgb, alpha, 1 - alpha), np.where(alpha > 0.5, 2, mask).astype(np.uint8)


def measure_crossings(root: Path, model_name: str) -> None:
    """Print J over all frames, and in the frame farthest from the prompt, for three kinds of prompt."""
    model, totals = figureground.load(model_name, "cpu"), {}
    for pair in CROSSINGS:
        frames, targets = zip(*create_crossing(root, *pair), strict=True)
        boxes = [Prompt(key, box=Box.from_mask(targets[0] == key)) for key in (1, 2)]
        click = Prompt(frame_index=len(frames) - 1, points=[find_center(targets[-1] == 1)])
        for name, prompts in {"box": boxes[:1], "last-frame click": [click], "two boxes": boxes}.items():
            scores = np.array(
                [
                    [
                        compute_jaccard(result.labels == prompt.instance_id, target == prompt.instance_id)
                        for prompt in prompts
                    ]
                    for result, target in zip(model.video(list(frames), prompts=prompts), targets, strict=True)
                ]
            )
            totals.setdefault(name, []).append(scores.mean())
            farthest = scores[0 if prompts[0].frame_index else -1].min()
            print(
                f"{pair[1]} crosses {pair[0]}, {name}: J {scores.mean():.3f}, farthest frame {farthest:.3f}", flush=True
            )
    print("; ".join(f"{name}: J {np.mean(values):.3f}" for name, values in totals.items()))


def measure_memory(root: Path, model_name: str, frame_count: int) -> None:
    """Print the peak resident memory while one subject is tracked through a sequence that plays back and forth."""
    frames, masks = read_sequence(root, "bear", 40)
    source = (rgb.copy() for rgb in islice(cycle(frames + frames[::-1]), frame_count))
    for result in figureground.load(model_name, "cpu").video(source, box=Box.from_mask(masks[0])):
        if (result.index + 1) % (frame_count // 10) == 0:
            peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            score = compute_jaccard(result.mask, (masks + masks[::-1])[result.index % (2 * len(masks))])
            print(f"frame {result.index + 1}: peak {peak_megabytes:.0f} MB, J {score:.3f}", flush=True)
    print("PyTorch was imported:", "torch" in sys.modules)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=("speed", "crossing", "memory"))
    parser.add_argument("root", type=Path, metavar="DAVIS")
    parser.add_argument("--model", default="base")
    parser.add_argument("--frames", type=int, default=3000, help="the frame count of the memory measurement")
    arguments = parser.parse_args()
    if arguments.measurement == "speed":
        measure_speed(arguments.root, arguments.model)
    elif arguments.measurement == "crossing":
        measure_crossings(arguments.root, arguments.model)
    else:
        measure_memory(arguments.root, arguments.model, arguments.frames)
