"""Model specifications, checkpoint files, configurations and downloads. Nothing here imports PyTorch."""
