"""Adapters from Gymnasium and to it. Only `registration` may be imported without Gymnasium."""
