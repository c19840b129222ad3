"""Decoded frames in, predictions out: saliency, tracking, refinement, temporal smoothing and matting."""
