"""Synthetic images and videos with exact masks."""
