"""The table of graphs. Each module of this package lists those of one network in `GRAPH_SPECS`."""

import importlib
import pkgutil
from functools import cache

from figureground.models.graph_specs.base import GraphSpec


@cache
def get_graph_specs() -> dict[str, GraphSpec]:
    """Return every graph's spec by name."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {spec.name: spec for module in modules for spec in getattr(module, "GRAPH_SPECS", ())}
