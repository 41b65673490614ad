"""The exhibits of the Where page."""
