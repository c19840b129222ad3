"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from figureground.errors import FiguregroundError

PublishedDataset = Literal["auto", "none", "davis16", "fbms", "youtube-objects", "nju2k", "nlpr", "stere", "des", "ssd"]
_MULTIPLE_VALUES = Parameter(consume_multiple=True, show_default=False)


def evaluate(
    root: Path,
    /,
    *,
    protocol: Literal["davis16", "davis17", "fbms", "youtube-objects", "davsod", "saliency", "matting"],
    model: Annotated[tuple[str, ...], _MULTIPLE_VALUES] = (),
    predictions: Annotated[tuple[Path, ...], _MULTIPLE_VALUES] = (),
    split: str | None = None,
    only: Annotated[tuple[str, ...], _MULTIPLE_VALUES, Parameter(alias="--sequences")] = (),
    masks: Path | None = None,
    threshold: float = 0.5,
    predictor: Literal["auto", "static", "motion"] = "auto",
    compare_predictors: bool = False,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    no_depth: bool = False,
    depth_near: Literal["auto", "dark", "bright"] = "auto",
    depth_quality: tuple[Path, Path] | None = None,
    published: PublishedDataset = "auto",
    json: Path | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    curves: Path | None = None,
    worst: Path | None = None,
    save_predictions: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Score a model or saved predictions on a benchmark or on your own masks.

    Args:
        root: The data set's directory. With --predictions, only its masks are required.
        protocol: Selects the scored frames and the metrics.
        model: The names or checkpoint paths of the models to run.
        predictions: Directories of saved masks or probability maps, one per method.
        split: A split file or directory of the data set, a split file's path, or "all". The default is val, or all
            with --only.
        only: The sequences or images to score, as names or patterns such as "car-*".
        masks: A directory of masks that override the data set's own.
        threshold: The probability above which a pixel is foreground.
        predictor: The model's predictor; auto uses the selector.
        compare_predictors: Score the selected, static and motion predictors, and their per-frame oracle.
        device: The device that runs the model.
        no_depth: Do not pass an RGB-D data set's depth maps to the model.
        depth_near: Whether dark or bright depth values are near.
        depth_quality: Split MAE by depth quality, given the saved predictions of a depth-only and an RGB-only network.
        published: The data set whose published metrics to show; auto detects a complete test set.
        json: Write all metrics to this file.
        csv: Write the totals and the breakdown to this file.
        latex: Write the tables to this file.
        curves: Plot the precision-recall and F-measure curves to this PNG, JPEG, PDF or SVG file.
        worst: Draw a contact sheet of the lowest-scoring samples to this file.
        save_predictions: Save the model's scored predictions in this directory.
        overwrite: Replace existing outputs. An input is never replaced.
    """
    from rich.console import Console
    from rich.progress import Progress

    from figureground.evaluation.comparison import MethodComparison
    from figureground.evaluation.formats import print_report
    from figureground.evaluation.inference import InferenceOptions
    from figureground.evaluation.outputs import EvaluationOutputs
    from figureground.evaluation.protocols import PROTOCOLS, load_benchmark
    from figureground.evaluation.published import get_published_metrics
    from figureground.evaluation.report import Report

    evaluation_protocol = PROTOCOLS[protocol]
    conflicts = {
        "pass either --model or --predictions": bool(model) == bool(predictions),
        "--model or --predictions has a duplicate value": len({*model, *predictions}) < len(model + predictions),
        f"threshold must be between 0 and 1, got {threshold}": not 0 < threshold < 1,
        f"--protocol {protocol} scores saved maps at every threshold: omit --threshold {threshold}": (
            evaluation_protocol.uses_saliency_metrics and predictions and threshold != 0.5
        ),
        f"--protocol {protocol} does not threshold saved predictions: omit --threshold {threshold}": (
            protocol in ("davis17", "matting") and predictions and threshold != 0.5
        ),
        "--protocol davis17 tracks prompts, and has no --predictor or --compare-predictors": (
            evaluation_protocol.is_semi_supervised and (predictor != "auto" or compare_predictors)
        ),
        "--predictor, --no-depth and --depth-near require --model": (
            predictions and (predictor != "auto" or no_depth or depth_near != "auto")
        ),
        "--save-predictions requires exactly one --model": save_predictions and len(model) != 1,
        "--compare-predictors requires exactly one --model, a video protocol and no --predictor": (
            compare_predictors and (len(model) != 1 or not evaluation_protocol.is_video or predictor != "auto")
        ),
        f"--depth-quality requires --protocol saliency, got {protocol}": depth_quality and protocol != "saliency",
        f"--curves requires --protocol saliency or davsod, got {protocol}": (
            curves and not evaluation_protocol.uses_saliency_metrics
        ),
    }
    for message, is_violated in conflicts.items():
        if is_violated:
            raise FiguregroundError(message)

    benchmark = load_benchmark(root, evaluation_protocol, split, only, masks, depth_near)
    published_metrics = get_published_metrics(benchmark, published)
    outputs = EvaluationOutputs(json, csv, latex, curves, worst, save_predictions, overwrite)
    outputs.validate_paths(benchmark, [*predictions, *(depth_quality or ()), *map(Path, (*model, split or "val"))])

    error_console = Console(stderr=True)
    with Progress(console=error_console, transient=True, disable=not error_console.is_terminal) as progress:
        comparison = MethodComparison(benchmark, outputs, progress, depth_quality)
        options = InferenceOptions(predictor, threshold, use_depth=not no_depth)
        if predictions:
            methods = comparison.evaluate_saved_predictions(predictions, threshold)
        elif compare_predictors:
            methods = comparison.evaluate_predictors(model[0], device, options)
        else:
            methods = comparison.evaluate_models(model, device, options)
    report = Report(benchmark, methods, published_metrics, compare_predictors)
    print_report(report, Console())
    outputs.write_report(report)
