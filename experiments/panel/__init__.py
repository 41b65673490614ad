"""A panel of checkpoints whose truth is known. docs/evidence.md explains it."""
