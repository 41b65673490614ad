"""The exhibits of the People page."""
