"""The verdict page."""
