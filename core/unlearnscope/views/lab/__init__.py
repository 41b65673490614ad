"""The exhibits of the Lab page."""
