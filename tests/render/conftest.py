"""Registers the shared fixtures."""

from media.fixtures import model, run_command, run_render, use_temporary_working_directory, video_path  # noqa: F401
