"""Segmentation and tracking of the instances that prompts select."""
