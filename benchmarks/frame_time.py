"""Show where a frame's CPU time goes: OMP_NUM_THREADS=1 python benchmarks/frame_time.py VIDEO OUTPUT_NAME

OUTPUT_NAME is "masks" for PNG masks, or a video file's name. The last row is the floor that input and output set: the
same command, with the stored predictions replayed in place of the model.
"""

import argparse
import pkgutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2

import figureground
from figureground.segment.pipeline import Segmenter
from figureground.structures import Frame, Prediction

STAGE_FUNCTIONS = {
    "Resizing, optical flow and shot cuts": [
        "trackers.coarse.CoarsePredictor._create_context",
        "trackers.coarse.CoarsePredictor._estimate_flow",
    ],
    "The three stages": ["trackers.coarse.CoarsePredictor._predict_maps"],
    "Crop pass": ["refiners.crop.CropRefiner.refine_instances"],
    "Interpolation": ["interpolation.MaskInterpolator.estimate_instance"],
    "Temporal smoothing": ["temporal._estimate_crop_flows", "temporal._blend_with_previous"],
    "Matting": ["pipeline.create_prediction"],
}
"""Each row's functions in `figureground.segment`. None of them calls another."""


def time_stages(render: Callable[[], object]) -> Counter[str]:
    """Return each stage's CPU seconds during `render()`, and the process's as "Total"."""
    seconds, lock = Counter(), threading.Lock()

    def create_timed_function(stage: str, function: Callable[..., object]) -> Callable[..., object]:
        def call_function(*arguments: object) -> object:
            start = time.thread_time()
            result = function(*arguments)
            with lock:
                seconds[stage] += time.thread_time() - start
            return result

        return call_function

    with ExitStack() as stack:
        for stage, names in STAGE_FUNCTIONS.items():
            for name in (f"figureground.segment.{name}" for name in names):
                stack.enter_context(patch(name, create_timed_function(stage, pkgutil.resolve_name(name))))
        start = time.process_time()
        render()
        seconds["Total"] = time.process_time() - start
    return seconds


def measure_model(model_name: str, video: Path, output: Path) -> dict[str, float]:
    """Return each row's milliseconds per frame."""
    model, predictions = figureground.load(model_name, "cpu"), []
    options = {"background": "green"} if output.suffix else {"render": "mask"}
    list(model.video(video, end=0.5))  # Creates the sessions.

    def store_prediction(result: figureground.Result) -> None:
        predictions.append(replace(result.prediction, frame=None))

    def replay_predictions(_segmenter: Segmenter, frames: Iterable[Frame], *_: object) -> Iterator[Prediction]:
        yield from (replace(prediction, frame=frame) for frame, prediction in zip(frames, predictions, strict=True))

    seconds = time_stages(lambda: model.render(video, output, overwrite=True, on_result=store_prediction, **options))
    with patch.object(Segmenter, "segment_video", replay_predictions):
        floor = time_stages(lambda: model.render(video, output, overwrite=True, **options))["Total"]
    rows = {stage: seconds[stage] for stage in STAGE_FUNCTIONS}
    rows |= {"Total": seconds["Total"], "Decoding, compositing and encoding alone": floor}
    return {name: 1000 * value / len(predictions) for name, value in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("output_name")
    parser.add_argument("--models", nargs="+", default=["base", "fast"])
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # A stage's time is that of its calling thread.
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, arguments.output_name)
        columns = [measure_model(name, arguments.video, output) for name in arguments.models]
    print(f"| CPU ms per frame | {' | '.join(arguments.models)} |\n|---|{'---|' * len(columns)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(f'{column[row]:.0f}' for column in columns)} |")


if __name__ == "__main__":
    main()
