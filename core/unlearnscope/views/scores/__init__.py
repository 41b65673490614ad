"""The exhibits of the Scores page."""
