"""The PyTorch modules, and the graphs that wrap them for inference."""
