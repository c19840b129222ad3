"""Trace the package's graph templates again, after a change to a network or to a bundled model's configuration.

python scripts/regenerate_graphs.py [--missing] [GRAPH...]
"""

import argparse
import hashlib
import tempfile
from pathlib import Path

from figureground.models.graph_specs import get_graph_specs
from figureground.models.graph_specs.base import GraphSpec
from figureground.models.graph_template import TEMPLATE_DIRECTORY, list_template_paths
from figureground.networks.graph_variants import create_variant_checkpoint, format_variant_key, list_distinct_variants
from figureground.runtime.graph_tracing import trace_template


def regenerate_templates(spec: GraphSpec, only_missing: bool) -> None:
    """Write a template for each variant of `spec`, and delete its other templates."""
    outdated_paths = set(list_template_paths(spec.name))
    for variant in list_distinct_variants(spec):
        digest = hashlib.sha256(format_variant_key(spec, variant).encode()).hexdigest()[:8]
        path = TEMPLATE_DIRECTORY / f"{spec.name}.{variant.input_size}.{digest}.zip"
        outdated_paths.discard(path)
        if only_missing and path.exists():
            continue
        with tempfile.TemporaryDirectory() as directory:
            checkpoint = create_variant_checkpoint(spec, variant, Path(directory))
            path.write_bytes(trace_template(spec, checkpoint, variant.input_size, strict=True).to_bytes())
        print(f"wrote {path.name}, {path.stat().st_size / 1000:.0f} kB", flush=True)
    for path in outdated_paths:
        path.unlink()
        print(f"deleted {path.name}")


if __name__ == "__main__":
    specs = get_graph_specs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GRAPH", help=f"{', '.join(specs)}. Default: all")
    parser.add_argument("--missing", action="store_true", help="keep the templates that exist")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - specs.keys():
        parser.error(f"unknown graphs: {', '.join(sorted(unknown_names))}")
    for name in arguments.names or specs:
        regenerate_templates(specs[name], arguments.missing)
