"""A panel of checkpoints whose truth is known. docs/panel.md explains it."""
