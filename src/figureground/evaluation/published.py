"""The metrics that the MS-APS and DRLF papers report, for comparison with measured ones."""

from figureground.datasets.layouts import normalize_name
from figureground.datasets.videos import DAVIS16_VAL
from figureground.errors import FiguregroundError
from figureground.evaluation.protocols import Benchmark
from figureground.evaluation.summary import Metrics

_DRLF_METRICS = ("S", "MAE", "E_adaptive", "E_mean", "E_max", "F_adaptive", "F_mean", "F_max")


def _make_drlf_rows(first_pass: tuple[float, ...], second_pass: tuple[float, ...]) -> dict[str, Metrics]:
    return {
        "DRLF SOD": dict(zip(_DRLF_METRICS, first_pass, strict=False)),
        "DRLF SOD+": dict(zip(_DRLF_METRICS, second_pass, strict=True)),
    }


# MS-APS: Zhao et al., ACM MM 2021. DRLF: Wang et al., IEEE TIP 2021, Table VII.
PUBLISHED_METRICS: dict[str, dict[str, Metrics]] = {
    "davis16": {
        "MS-APS": {"JF_mean": 0.827, "J_mean": 0.833, "F_mean": 0.821},
        "MS-APS static": {"J_mean": 0.677},
        "MS-APS motion": {"J_mean": 0.834, "F_mean": 0.823},
    },
    "fbms": {"MS-APS": {"J_mean": 0.767}},
    "youtube-objects": {
        "MS-APS": {"J_mean": 0.749},
        "MS-APS static": {"J_mean": 0.727},
        "MS-APS motion": {"J_mean": 0.702},
    },
    "nju2k": _make_drlf_rows((0.886, 0.058), (0.886, 0.055, 0.901, 0.909, 0.926, 0.849, 0.858, 0.883)),
    "nlpr": _make_drlf_rows((0.899, 0.035), (0.903, 0.032, 0.936, 0.922, 0.939, 0.843, 0.854, 0.880)),
    "stere": _make_drlf_rows((0.883, 0.055), (0.888, 0.050, 0.915, 0.911, 0.929, 0.845, 0.850, 0.878)),
    "des": _make_drlf_rows((0.896, 0.031), (0.895, 0.030, 0.954, 0.910, 0.940, 0.868, 0.852, 0.869)),
    "ssd": _make_drlf_rows((0.836, 0.068), (0.835, 0.066, 0.880, 0.853, 0.870, 0.801, 0.791, 0.810)),
}

# The directory name prefixes and image counts of each RGB-D test set.
_RGBD_TEST_SETS = {
    "nju2k": (("nju2k", "njud"), (485, 500)),
    "nlpr": (("nlpr",), (300,)),
    "stere": (("stere", "ssb"), (1000,)),
    "des": (("des", "rgbd135"), (135,)),
    "ssd": (("ssd",), (80,)),
}


def get_published_metrics(benchmark: Benchmark, dataset_name: str) -> dict[str, Metrics]:
    """Return the published metrics by method. `dataset_name` is a key of `PUBLISHED_METRICS`, "none" or "auto"."""
    if dataset_name == "auto":
        dataset_name = _detect_test_set(benchmark) or "none"
    if dataset_name == "none":
        return {}
    protocol = benchmark.protocol
    has_jf_metrics = protocol.uses_jf_metrics and not protocol.is_semi_supervised
    if not (protocol.uses_saliency_metrics if dataset_name in _RGBD_TEST_SETS else has_jf_metrics):
        raise FiguregroundError(
            f"--published {dataset_name} has different metrics from --protocol {benchmark.protocol.name}"
        )
    return PUBLISHED_METRICS[dataset_name]


def _detect_test_set(benchmark: Benchmark) -> str | None:
    """Return the `PUBLISHED_METRICS` key of the test set that `benchmark` covers completely, or None."""
    protocol, item_count = benchmark.protocol.name, len(benchmark.samples)
    if not benchmark.has_original_masks:
        return None
    if protocol == "saliency":
        directory_name = normalize_name(benchmark.root.resolve().name)
        matches = (
            name
            for name, (prefixes, item_counts) in _RGBD_TEST_SETS.items()
            if directory_name.startswith(prefixes) and item_count in item_counts
        )
        return next(matches, None)
    is_complete = {
        "davis16": benchmark.samples.keys() == DAVIS16_VAL,
        "fbms": item_count == 30 and "marple2" in benchmark.samples,
        "youtube-objects": item_count == 126,
    }
    return protocol if is_complete.get(protocol) else None
