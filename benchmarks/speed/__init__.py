"""The speed benchmark's works, a module each. `benchmarks/run.py` runs them."""
