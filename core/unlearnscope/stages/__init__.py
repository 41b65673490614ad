"""One file a stage: what it needs, costs and computes, and how its result is read back."""
