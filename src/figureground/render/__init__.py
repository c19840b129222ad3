"""Sources in, files out: planning, validation, rendering and writing."""
