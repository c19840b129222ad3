"""Reading and writing videos, with their audio."""
