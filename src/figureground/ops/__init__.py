"""Array functions with no I/O: resizing, warping, compositing, filtering and encoding masks."""
