"""Optical flow, camera motion and shot cuts."""
