"""What one forward and one backward pass reveal about each text."""
