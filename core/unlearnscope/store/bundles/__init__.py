"""A study, without its weights, in one file."""
