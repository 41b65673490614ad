"""Passes through a loaded network."""
