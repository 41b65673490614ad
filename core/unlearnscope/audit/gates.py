"""A few of the gates that the audit fitted, with every other part left as it is."""

import numpy as np


def top_gates(gates: np.ndarray, order: np.ndarray, k: int, places: np.ndarray | None = None) -> np.ndarray:
    """The first `k` in `order`, which holds flat indices. `places` puts their values on other parts."""
    applied = np.ones_like(gates)
    applied.flat[(order if places is None else places)[:k]] = gates.flat[order[:k]]
    return applied


def curve_sizes(gates: np.ndarray) -> list[int]:
    """Powers of two, and then every gate that the fit moved."""
    moved = int((gates != 1).sum())
    return [*(2**power for power in range(moved.bit_length()) if 2**power < moved), moved]
