"""Data set layouts, sample listing, split files and mask decoding."""
