"""Principal components."""

import numpy as np


def principal(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energies of (T, N) samples in their principal directions, falling, and those as rows."""
    if len(samples) < samples.shape[1]:
        _, sizes, directions = np.linalg.svd(samples, full_matrices=False)
        return sizes**2, directions
    energies, vectors = np.linalg.eigh(samples.conj().T @ samples)
    return energies[::-1].clip(0), vectors[:, ::-1].conj().T
