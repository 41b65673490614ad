"""From a checkpoint's files to a loaded network."""
