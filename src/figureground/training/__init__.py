"""The training loop, its tasks and their data."""
