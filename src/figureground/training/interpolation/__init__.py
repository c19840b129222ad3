"""The data and settings of the interpolation task."""
