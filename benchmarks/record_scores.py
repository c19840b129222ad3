"""Store measured scores in a checkpoint's metadata, which `figureground models` prints.

python benchmarks/record_scores.py MODEL "DAVIS-2016 val" davis.json ECSSD ecssd.json

Each file is an output of `figureground evaluate --json`. The scores replace the stored ones. The weights do not change.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file

from figureground.models.specs import open_checkpoint
from figureground.networks.weights import save_weights

checkpoint, scores = open_checkpoint(sys.argv[1]), {}
for dataset_name, report_path in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    metrics = json.loads(Path(report_path).read_text("utf-8"))
    metric_name, score = ("S", metrics["S"]) if "S" in metrics else ("J&F", metrics["JF_mean"])
    scores[f"{dataset_name} {metric_name}"] = score
save_weights(checkpoint.path, load_file(checkpoint.path), replace(checkpoint.metadata, scores=scores))
