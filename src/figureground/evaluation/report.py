"""The results of an evaluation, and their tables."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from figureground.evaluation.protocols import Benchmark
from figureground.evaluation.summary import JF_METRICS, MATTING_METRICS, SALIENCY_METRICS, MethodSummary, Metrics

_ABBREVIATED_HEADINGS = {"JF_mean": "J&F", "F_adaptive": "F adp", "E_adaptive": "E adp", "F_weighted": "F wtd"}


@dataclass(frozen=True)
class Table:
    """Named rows of metrics. A row may lack some columns.

    Attributes:
        title: The heading of the first column, which holds the row names.
        columns: The heading of each displayed key, in order.
        decimal_count: The number of decimals of each value.
    """

    title: str
    columns: dict[str, str]
    rows: list[tuple[str, Metrics]]
    decimal_count: int = 3

    def format_rows(self) -> list[list[str]]:
        """Return each row's name, followed by its values."""
        spec = f"z.{self.decimal_count}f"
        return [
            [name, *(format(row[key], spec) if key in row else "" for key in self.columns)] for name, row in self.rows
        ]


@dataclass(frozen=True)
class Report:
    """The results of one or more methods on one benchmark.

    Attributes:
        published: The published metrics for the same data set, by method name.
        compares_predictors: `methods` are the predictors of one model.
    """

    benchmark: Benchmark
    methods: list[MethodSummary]
    published: dict[str, Metrics] = field(default_factory=dict)
    compares_predictors: bool = False

    @property
    def primary_metric(self) -> str:
        """The key of the metric that is reported where each method has only one value."""
        return "J_mean" if self.benchmark.protocol.uses_jf_metrics else self._metric_names[0]

    @property
    def _metric_names(self) -> tuple[str, ...]:
        protocol = self.benchmark.protocol
        if protocol.uses_matting_metrics:
            return MATTING_METRICS
        return SALIENCY_METRICS if protocol.uses_saliency_metrics else JF_METRICS

    def build_tables(self) -> list[Table]:
        """Return the breakdown by class or sequence, the metrics specific to this run (if any), and the totals."""
        metric_names, decimal_count = self._metric_names, 4 if self.benchmark.protocol.uses_matting_metrics else 3
        total_rows = [(method.name, method.total) for method in self.methods]
        published_rows = [(f"{name} (paper)", row) for name, row in self.published.items()]
        tables = [self._build_breakdown_table(metric_names)] if self.benchmark.protocol.is_video else []
        if extra_columns := _format_headings(key for _, row in total_rows for key in row if key not in metric_names):
            extra_rows = [(name, row) for name, row in total_rows if extra_columns.keys() & row.keys()]
            tables.append(Table("Method", extra_columns, extra_rows))
        return [*tables, Table("Method", _format_headings(metric_names), total_rows + published_rows, decimal_count)]

    def _build_breakdown_table(self, metric_names: tuple[str, ...]) -> Table:
        averages_classes = self.benchmark.protocol.averages_classes
        title = "Class" if averages_classes else "Sequence"
        breakdowns = [(method.name, method.by_class if averages_classes else method.by_item) for method in self.methods]
        first_breakdown, metric = breakdowns[0][1], self.primary_metric
        if len(breakdowns) == 1:
            return Table(title, _format_headings(metric_names), list(first_breakdown.items()))
        rows = [(item, {name: breakdown[item][metric] for name, breakdown in breakdowns}) for item in first_breakdown]
        return Table(f"{title}, {metric[0]}", {name: name for name, _ in breakdowns}, rows)


def _format_headings(keys: Iterable[str]) -> dict[str, str]:
    return {key: _ABBREVIATED_HEADINGS.get(key, key.replace("_", " ")) for key in keys}
