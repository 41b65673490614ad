"""From a checkpoint's files to a network that was checked."""
