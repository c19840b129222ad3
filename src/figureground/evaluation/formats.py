"""Formats a report as terminal tables, JSON, CSV or LaTeX. Names come from file names, so each format escapes them."""

import csv
import io
import json

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from figureground.errors import escape_control_characters
from figureground.evaluation.report import Report

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "*": "{*}"}  # At the start of a row, these would parse as arguments of the preceding \\.
)


def print_report(report: Report, console: Console) -> None:
    """Print the tables of `report`, followed by the protocol and the sample counts."""
    for table in report.build_tables():
        rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        rich_table.add_column(Text(table.title), overflow="fold")
        for heading in table.columns.values():
            rich_table.add_column(
                Text(escape_control_characters(heading).replace(" ", "\n", 1)),
                justify="right",
                min_width=6,
                overflow="fold",
            )
        for cells in table.format_rows():
            rich_table.add_row(*(Text(escape_control_characters(cell)) for cell in cells))
        console.print(rich_table)
    benchmark = report.benchmark
    count_label = f"Sequences: {len(benchmark.samples):,}. Frames" if benchmark.sequences else "Images"
    exclusion_note = (
        f" Excluded images with no mask: {benchmark.unlabeled_count:,}." if benchmark.unlabeled_count else ""
    )
    console.print(
        Text(f"Protocol: {benchmark.protocol.name}. {count_label} scored: {benchmark.sample_count:,}.{exclusion_note}")
    )


def encode_json(report: Report) -> bytes:
    """Encode `report` as JSON, with the first method's totals as top-level keys."""
    items_key = "sequences" if report.benchmark.protocol.is_video else "images"
    methods = {
        method.name: {
            **method.total,
            **({"classes": method.by_class} if method.by_class else {}),
            items_key: method.by_item,
            **({"curves": {name: curve.tolist() for name, curve in method.curves.items()}} if method.curves else {}),
        }
        for method in report.methods
    }
    primary_metrics = {method.name: method.total[report.primary_metric] for method in report.methods}
    document = {
        **report.methods[0].total,
        "protocol": report.benchmark.protocol.name,
        "scored": report.benchmark.sample_count,
        **({"predictors": primary_metrics} if report.compares_predictors else {}),
        "methods": methods,
        "published": report.published,
    }
    return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"


def encode_csv(report: Report) -> bytes:
    """Encode `report` as CSV: a row per method total, class, and sequence or image, then the published rows."""
    item_level = "sequence" if report.benchmark.protocol.is_video else "image"
    lines = [
        (method.name, level, name, row)
        for method in report.methods
        for level, rows in (("total", {"": method.total}), ("class", method.by_class), (item_level, method.by_item))
        for name, row in rows.items()
    ]
    lines += [(name, "published", "", row) for name, row in report.published.items()]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["method", "level", "name", *{key: None for *_, row in lines for key in row}])
    writer.writeheader()
    for method, level, name, row in lines:
        formatted_metrics = {key: f"{value:z.6f}" for key, value in row.items()}
        writer.writerow(
            {
                "method": _escape_csv_formula(method),
                "level": level,
                "name": _escape_csv_formula(name),
                **formatted_metrics,
            }
        )
    return text.getvalue().encode()


def encode_latex(report: Report) -> bytes:
    """Encode each table of `report` as a booktabs `tabular`, with the totals first."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in reversed(report.build_tables()):
        header, *body = (
            " & ".join(escape_control_characters(cell).translate(_LATEX_ESCAPES) for cell in cells) + r" \\"
            for cells in ([table.title, *table.columns.values()], *table.format_rows())
        )
        begin_tabular = rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}"
        lines += [begin_tabular, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode()


def _escape_csv_formula(name: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `name` as a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + escape_control_characters(name)
