"""The speed benchmark's works, a module each. `experiments/run.py` runs them."""
