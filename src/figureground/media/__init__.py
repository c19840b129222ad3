"""Decoding and encoding of images, videos, audio and depth maps."""
