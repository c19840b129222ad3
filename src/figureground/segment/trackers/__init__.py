"""Trackers, which find the instances in each frame of a video."""
