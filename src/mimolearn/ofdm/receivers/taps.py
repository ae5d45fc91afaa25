"""Ridge regression on a channel's taps, whose Gram matrix is block Toeplitz in the delay."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csgraph

# Users are solved for in turn if, all together, they can imitate less than this share of a user's
# signal. Their effect on its variances is then small, and a few sweeps settle the means.
_WEAK_COUPLING = 0.4
_MOST_SWEEPS = 50
LEAST_NOISE = 1e-10  # of an antenna's power: a smaller residual is lost in rounding
_SETTLED = 0.5  # of the noise that the fit takes up: a sweep that moves it less is the last


class Taps(NamedTuple):
    """A posterior. Its rows are users and then modes, and variances are over the noise's."""

    mean: np.ndarray  # (K B, D, N)
    determined: np.ndarray  # (K B, D), the share of each tap that the data determines
    covariance: np.ndarray  # (K, 2 D - 1), summed over modes and over taps that are so far apart
    residual: np.ndarray  # (N,), the energy that the means leave
    later_modes: dict[int, np.ndarray]  # by row, the covariance of the taps that the prior allows

    def principal(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`mean` and `determined` for the later modes, in axes along which the prior is white and
        the posterior independent too."""
        mean, determined = np.zeros_like(self.mean), np.zeros_like(self.determined)
        for row, covariance in self.later_modes.items():
            taps = np.flatnonzero(prior[row])
            scale = prior[row, taps, None] ** -0.5
            variances, axes = np.linalg.eigh(scale * covariance * scale.T)
            mean[row, taps] = axes.conj().T @ (scale * self.mean[row, taps])
            determined[row, taps] = np.maximum(1 - variances, 0)
        return mean, determined


class Regression:
    """`by_lag`, of shape (2 D - 1, K B, K B), is the Gram matrix and `cross` (K B, D, N).

    `received` is each antenna's energy in so many `elements`.
    """

    def __init__(
        self, by_lag: np.ndarray, cross: np.ndarray, received: np.ndarray, elements: int, users: int
    ) -> None:
        self.received, self.elements = received, elements
        self.by_lag, self.cross, self.modes = by_lag, cross, len(cross) // users
        self.energy = by_lag[len(by_lag) // 2].diagonal().real[:, None] + 1e-30
        first = by_lag[:, :: self.modes, :: self.modes]
        overlap = np.sum(first.real**2 + first.imag**2, axis=0)
        size = np.sqrt(overlap.diagonal()) + 1e-150
        coupling = overlap / np.outer(size, size)
        self._group = csgraph.connected_components(coupling > _WEAK_COUPLING / users, False)[1]
        # Users who never send on the same element are separate problems.
        self._meet = np.kron(overlap > 0, np.ones((self.modes, self.modes), bool))

    def posterior(self, prior: np.ndarray, start: np.ndarray) -> Taps:
        """For (K B, D) prior variances, by block Gauss-Seidel from the `start` of the means."""
        rows, count = prior.shape
        mean, determined = start * (prior > 0)[..., None], np.zeros(prior.shape)
        covariance, blocks = np.zeros((rows // self.modes, 2 * count - 1), complex), []
        later_modes = {}
        for members in self._group == np.unique(self._group)[:, None]:
            inside = members.repeat(self.modes)
            own = row, tap = np.nonzero(prior * inside[:, None])
            gram = self._gram(own, own)
            gram[np.diag_indices(len(gram))] += 1 / prior[own]
            factor = lapack.zpotrf(gram, lower=1, overwrite_a=1)[0]
            inverse = lapack.ztrtri(factor, lower=1, overwrite_c=1)[0]
            for each in np.unique(row):
                columns, delays = inverse[np.argmax(row == each) :, row == each], tap[row == each]
                block = columns.conj().T @ columns
                determined[each, delays] = 1 - block.diagonal().real / prior[each, delays]
                if each % self.modes:
                    later_modes[each] = block
                lags = (delays[:, None] - delays + count - 1).ravel()
                for unit, part in ((1, block.real), (1j, block.imag)):
                    covariance[each // self.modes] += unit * np.bincount(
                        lags, part.ravel(), 2 * count - 1
                    )
            met = prior * (self._meet[inside].any(axis=0) & ~inside)[:, None]
            earlier = (self._group < self._group[members][0]).repeat(self.modes)[:, None]
            blocks.append((own, np.nonzero(met * earlier), np.nonzero(met * ~earlier), inverse))
        determined = np.maximum(determined, 0)
        coupled = any(len(each[1][0]) for each in blocks)
        for _ in range(_MOST_SWEEPS):
            residual, moved = self.received.copy(), np.zeros_like(self.received)
            for own, earlier, later, inverse in blocks:
                cross, fresh = self.cross[own], self._gram(own, earlier) @ mean[earlier]
                new = inverse @ (cross - fresh - self._gram(own, later) @ mean[later])
                new = inverse.conj().T @ new
                change, mean[own] = new - mean[own], new
                moved += self.energy[own[0], 0] @ (change.real**2 + change.imag**2)
                # The last term allows for the earlier blocks having been solved before this change.
                explained = new.conj() * (cross + new / prior[own][:, None]) - change.conj() * fresh
                residual -= explained.real.sum(axis=0)
            noise_var = np.maximum(residual, LEAST_NOISE * self.received + 1e-300) / self.elements
            if not coupled or np.mean(moved / noise_var) <= _SETTLED * determined.sum():
                break
        return Taps(mean, determined, covariance, residual, later_modes)

    def _gram(self, rows: tuple[np.ndarray, ...], columns: tuple[np.ndarray, ...]) -> np.ndarray:
        """In Fortran's order, between taps that are given by their rows and delays."""
        lags, size, _ = self.by_lag.shape
        left = ((rows[1] + lags // 2) * size + rows[0]) * size
        return self.by_lag.take(left + (columns[0] - columns[1] * size**2)[:, None]).T
