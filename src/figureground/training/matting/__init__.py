"""Scenes with alpha mattes, and tiles of them, for the matting network."""
