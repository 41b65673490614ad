"""The heads page."""
