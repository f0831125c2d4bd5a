"""Checks of a finished model, from the data alone. Each takes plain arrays."""
