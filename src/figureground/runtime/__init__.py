"""Runs a network on a device: backends, graph compilation, caching and export."""
