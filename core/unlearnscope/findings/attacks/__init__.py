"""What each attack got from a checkpoint."""
