"""Processes every video and image in a directory tree on Ray workers."""
