"""Refiners, which improve the probability maps of one frame's instances."""
