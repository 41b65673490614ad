"""Teaching and unlearning: one training loop, and a loss for each method."""
