"""Passes through a loaded network, and the checks of what it allows."""
