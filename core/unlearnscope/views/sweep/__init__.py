"""The exhibits of the Sweep page."""
