"""The exhibits of the Compare page."""
