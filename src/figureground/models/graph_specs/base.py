"""The description of a graph, which needs no PyTorch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from figureground.models.configs.base import NetworkConfig
from figureground.models.hub import HubFile


class GraphVariant(NamedTuple):
    """One architecture and input size of a graph, for which the package holds a template.

    Attributes:
        checkpoint_name: The file in the package's `weights` directory whose architecture it has, without its
            extension. A graph that reads no checkpoint can name any.
        input_size: The `input_size` that sessions are created with.
        config: A stored configuration that replaces the checkpoint's: that of an earlier release's weights.
    """

    checkpoint_name: str
    input_size: int
    config: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class GraphSpec:
    """How a graph is built, and what it depends on.

    Attributes:
        name: The name that sessions are created with.
        builder: "module:function" of its PyTorch builder, `(checkpoint, graph_name, input_size) -> Graph`.
        list_variants: Returns the variants that run without PyTorch.
        config_class: The class of the checkpoint's configuration; None if the graph reads no checkpoint.
        ignored_fields: The fields of `config_class` that do not affect the graph.
        hub_files: The pretrained weights that the graph may read.
    """

    name: str
    builder: str
    list_variants: Callable[[], Iterable[GraphVariant]]
    config_class: type[NetworkConfig] | None = None
    ignored_fields: tuple[str, ...] = ()
    hub_files: tuple[HubFile, ...] = ()

    def extract_architecture(self, stored_config: dict[str, Any]) -> dict[str, Any]:
        """Return the stored keys that affect the graph, with defaults for those that `stored_config` lacks."""
        if self.config_class is None:
            return {}
        ignored_keys = {self.config_class.STORED_NAMES.get(name, name) for name in self.ignored_fields}
        config = self.config_class.from_stored(stored_config).to_stored()
        return {key: value for key, value in config.items() if key not in ignored_keys}
