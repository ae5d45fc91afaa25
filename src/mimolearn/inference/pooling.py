"""Noise variances from few samples, steadied by those of the other antennas."""

import numpy as np


def pooled(noise_var: np.ndarray, log_error: np.ndarray | float) -> np.ndarray:
    """Pull each antenna's noise estimate towards the others' as far as sampling error allows."""
    logs = np.log(noise_var)
    gap = logs - _median(logs)
    spread = (1.48 * _median(np.abs(gap))) ** 2
    share = np.minimum(log_error**2 / (spread + 1e-12), 1)
    shrunk = noise_var * np.exp(-np.clip(share * gap, -2 * log_error, 2 * log_error))
    return shrunk * np.mean(noise_var / shrunk)  # a median of variances runs low


def _median(values: np.ndarray) -> float:
    """As np.median, which takes five times as long on so few values."""
    ordered = np.sort(values, axis=None)
    return (ordered[ordered.size // 2] + ordered[(ordered.size - 1) // 2]) / 2
