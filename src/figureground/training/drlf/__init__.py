"""The recipe, data set and synthetic samples that train DRLF."""
