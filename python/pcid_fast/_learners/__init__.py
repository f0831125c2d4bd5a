"""Algorithms that learn a model from episodes."""
