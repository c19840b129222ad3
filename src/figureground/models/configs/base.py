"""Conversion between a configuration and its stored form, which checkpoints and a recipe's `network` table use."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self


@dataclass(frozen=True)
class NetworkConfig:
    """The base of each network's configuration."""

    STORED_NAMES: ClassVar[dict[str, str]] = {}
    """The stored key of each field whose name differs from it."""

    @classmethod
    def translate_stored_keys(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Return `stored` keyed by field name."""
        field_names = {stored_name: name for name, stored_name in cls.STORED_NAMES.items()}
        return {field_names.get(key, key): value for key, value in stored.items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Build a configuration from its stored form, converting JSON's lists to tuples."""
        fields = cls.translate_stored_keys(stored)
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})

    def to_stored(self) -> dict[str, Any]:
        """Return the fields under their stored keys."""
        return {self.STORED_NAMES.get(name, name): value for name, value in asdict(self).items()}
