"""The `models` command."""

import sys

from figureground.errors import escape_control_characters


def models(*names: str) -> None:
    """Print each model's size, scores, training data and license terms.

    Args:
        names: Bundled model names or checkpoint paths. Default: all bundled models.
    """
    from figureground.models.checkpoint import Checkpoint
    from figureground.models.specs import MODEL_SPECS, resolve_model_spec

    output_lines = []
    for name in names or MODEL_SPECS:
        spec = resolve_model_spec(name)
        checkpoint, scores = Checkpoint(spec.primary_checkpoint), spec.read_scores()
        metadata = checkpoint.metadata
        suffix = ", refined by SAM 2.1" if "sam" in spec.refiners else ""
        lines = {
            "method": f"{metadata.method}{suffix}; trained: {', '.join(metadata.trained)}",
            "size": f"{checkpoint.path.stat().st_size / 1e6:.1f} MB",
            "scores": "; ".join(f"{key} {value:.3f}" for key, value in scores.items()),
            "data": "; ".join(metadata.training_data),
            "terms": metadata.license,
        }
        output_lines.append(escape_control_characters(name))
        for label, text in lines.items():
            output_lines.append(f"  {label:<7} {escape_control_characters(text) or 'none recorded'}")
    sys.stdout.write("\n".join(output_lines) + "\n")  # One write, so that `| head` cannot close the pipe in between.
