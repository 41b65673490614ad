"""The exhibits of the Ablations page."""
