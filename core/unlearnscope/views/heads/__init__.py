"""The exhibits of the Heads page."""
