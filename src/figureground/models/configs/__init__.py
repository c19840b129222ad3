"""The configuration and presets of each network."""
