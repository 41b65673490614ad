"""The exhibits of the Verdict page."""
