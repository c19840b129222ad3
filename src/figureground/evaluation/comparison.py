"""Evaluates several models, predictors or prediction directories on one benchmark."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from rich.markup import escape
from rich.progress import Progress

import figureground
from figureground.errors import escape_control_characters
from figureground.evaluation.inference import InferenceOptions, check_model_inputs, predict_samples
from figureground.evaluation.outputs import EvaluationOutputs
from figureground.evaluation.protocols import Benchmark
from figureground.evaluation.saved_predictions import list_saved_predictions
from figureground.evaluation.scoring import MethodScores, SamplePrediction, compute_oracle_scores, score_predictions
from figureground.evaluation.summary import MethodSummary, find_good_depth_images, summarize_scores


@dataclass(frozen=True)
class MethodComparison:
    """Evaluates methods on one benchmark.

    Attributes:
        depth_quality_directories: The predictions of a depth-only and an RGB-only network, which partition MAE.
    """

    benchmark: Benchmark
    outputs: EvaluationOutputs
    progress: Progress
    depth_quality_directories: tuple[Path, Path] | None = None

    def evaluate_saved_predictions(self, directories: Sequence[Path], threshold: float = 0.5) -> list[MethodSummary]:
        """Check that all of `directories` are complete, then score each."""
        streams = [list_saved_predictions(self.benchmark, directory, threshold) for directory in directories]
        names = _assign_method_names(directories)
        return [self._evaluate_method(name, predictions) for name, predictions in zip(names, streams, strict=True)]

    def evaluate_models(
        self, model_names: Sequence[str], device: str, options: InferenceOptions
    ) -> list[MethodSummary]:
        """Load all of `model_names`, then run and score each."""
        check_model_inputs(self.benchmark, options)
        streams = [predict_samples(figureground.load(name, device), self.benchmark, options) for name in model_names]
        names = _assign_method_names([Path(name.removesuffix(".safetensors")) for name in model_names])
        return [
            self._evaluate_method(name, self.outputs.tee_predictions(predictions, self.benchmark))
            for name, predictions in zip(names, streams, strict=True)
        ]

    def evaluate_predictors(self, model_name: str, device: str, options: InferenceOptions) -> list[MethodSummary]:
        """Score a model's selected, static and motion predictors in three separate runs, and add the oracle."""
        check_model_inputs(self.benchmark, options)
        predict = partial(predict_samples, figureground.load(model_name, device), self.benchmark)
        selected = self._evaluate_method("selected", self.outputs.tee_predictions(predict(options), self.benchmark))
        static = self._evaluate_method("static", predict(replace(options, predictor="static")))
        motion = self._evaluate_method("motion", predict(replace(options, predictor="motion")))
        oracle = summarize_scores("oracle", self.benchmark, compute_oracle_scores(static.scores, motion.scores))
        return [selected, static, motion, oracle]

    @cached_property
    def _good_depth_names(self) -> set[str] | None:
        if not self.depth_quality_directories:
            return None
        depth_only_scores, rgb_only_scores = (
            self._score_with_progress(directory.name, list_saved_predictions(self.benchmark, directory))
            for directory in self.depth_quality_directories
        )
        return find_good_depth_images(depth_only_scores, rgb_only_scores)

    def _evaluate_method(self, name: str, predictions: Iterable[SamplePrediction]) -> MethodSummary:
        good_depth_names = (
            self._good_depth_names
        )  # Computed first, so that an invalid directory fails before inference.
        return summarize_scores(name, self.benchmark, self._score_with_progress(name, predictions), good_depth_names)

    def _score_with_progress(self, name: str, predictions: Iterable[SamplePrediction]) -> MethodScores:
        task_id = self.progress.add_task(escape(escape_control_characters(name)), total=self.benchmark.sample_count)
        return score_predictions(predictions, self.benchmark.protocol, partial(self.progress.advance, task_id))


def _assign_method_names(paths: Sequence[Path]) -> list[str]:
    """Name each path by its last component, or in full if that is not unique."""
    names = [path.absolute().name for path in paths]
    name_counts = Counter(names)
    return [name if name_counts[name] == 1 else str(path) for name, path in zip(names, paths, strict=True)]
