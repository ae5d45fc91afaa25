"""The covariance of noise and interference across antennas: white, plus a low rank."""

from typing import NamedTuple

import numpy as np

_EDGE_MARGIN = 1.15  # over the Marchenko-Pastur edge, which the largest eigenvalue strays about


def principal(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energies of (T, N) samples in their principal directions, falling, and those as rows."""
    if len(samples) < samples.shape[1]:
        _, sizes, directions = np.linalg.svd(samples, full_matrices=False)
        return sizes**2, directions
    energies, vectors = np.linalg.eigh(samples.conj().T @ samples)
    return energies[::-1].clip(0), vectors[:, ::-1].conj().T


class Noise(NamedTuple):
    white: float
    directions: np.ndarray  # (R, N) orthonormal rows
    variances: np.ndarray  # (R,) along each, with the white part

    @classmethod
    def of(cls, residual: np.ndarray, freedom: float, least: float) -> "Noise":
        """From (T, N) samples with that many degrees of freedom. No variance is under `least`."""
        energies, directions = principal(residual)
        variances = energies / freedom
        left = residual.shape[1] - np.arange(len(variances))
        white = np.maximum(np.cumsum(variances[::-1])[::-1] / left, least)
        edge = _EDGE_MARGIN * white * (1 + np.sqrt(left / freedom)) ** 2
        rank = int(np.argmin(np.append(variances[:-1] > edge[:-1], False)))
        return cls(float(white[rank]), directions[:rank].copy(), variances[:rank])

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of the covariance, times each of the (L, N) rows."""
        along = (rows @ self.directions.conj().T) * (1 - self.white / self.variances)
        return (rows - along @ self.directions) / self.white
