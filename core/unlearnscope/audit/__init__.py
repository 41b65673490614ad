"""The white-box audit. `tracing` and `mlp` need torch; the rest is arithmetic on traces, in numpy."""
