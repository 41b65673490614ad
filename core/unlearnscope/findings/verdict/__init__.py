"""From measurements to a verdict and its sentence."""
