"""The sample keys that MS-APS and DRLF have in common, as the sample cache stores them."""

IMAGE_KEY = "picture"
"""(S, S, 3) uint8 RGB."""
DEPTH_KEY = "nearness"
"""Float32 normalized depth in [0, 1], near = 1: (S / 2, S / 2) for MS-APS, and (S, S) for DRLF."""
