"""Gymnasium environments as batches, and the ways to and from Minari."""
