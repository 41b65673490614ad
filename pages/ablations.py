"""The ablations page."""
