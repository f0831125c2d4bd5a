"""The fitted model and its parts."""
