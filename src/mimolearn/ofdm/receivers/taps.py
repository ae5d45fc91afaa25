"""Ridge regression on a channel's taps, whose Gram matrix is block Toeplitz in the delay."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csgraph

from ..._checks import parts

# Users are solved for in turn if, all together, they can imitate less than this share of a user's
# signal. Their effect on its variances is then small, and a few sweeps settle the means.
_WEAK_COUPLING = 0.4
_NEGLIGIBLE_LEAK = 0.02  # of the noise that a row's taps take up
_MOST_SWEEPS = 50
LEAST_NOISE = 1e-10  # of an antenna's power: a smaller residual is lost in rounding
_SETTLED = 0.5  # of the noise that the fit takes up: a sweep that moves it less is the last


class _Block(NamedTuple):
    """Taps that are solved for together. Their covariance is ``root' root``."""

    rows: np.ndarray
    delays: np.ndarray
    root: np.ndarray

    def covariances(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each row, with its taps' delays and their covariance."""
        for row in np.unique(self.rows).tolist():
            first, stop = np.searchsorted(self.rows, [row, row + 1])
            columns = self.root[first:, first:stop]
            yield row, self.delays[first:stop], columns.conj().T @ columns


class Taps(NamedTuple):
    """A posterior. Its rows are users and then modes, and variances are over the noise's."""

    mean: np.ndarray  # (K B, D, N)
    prior: np.ndarray  # (K B, D)
    determined: np.ndarray  # (K B, D), the share of each tap that the data determines
    residual: np.ndarray  # (N,), the energy that the means leave
    blocks: list[_Block]
    modes: int

    def covariance(self) -> np.ndarray:
        """Shape (K, 2 D - 1): summed over modes, and over taps that are so far apart."""
        rows, count = self.prior.shape
        sums = np.zeros((rows // self.modes, 2 * count - 1), complex)
        for row, delays, block in (each for one in self.blocks for each in one.covariances()):
            lags = (delays[:, None] - delays + count - 1).ravel()
            for unit, part in ((1, block.real), (1j, block.imag)):
                sums[row // self.modes] += unit * np.bincount(lags, part.ravel(), 2 * count - 1)
        return sums

    def principal(self) -> tuple[np.ndarray, np.ndarray]:
        """`mean` and `determined` for the later modes, in axes along which the prior is white and
        the posterior independent too."""
        mean, determined = np.zeros_like(self.mean), np.zeros_like(self.determined)
        for row, taps, block in (each for one in self.blocks for each in one.covariances()):
            if row % self.modes:
                scale = self.prior[row, taps, None] ** -0.5
                variances, axes = np.linalg.eigh(scale * block * scale.T)
                mean[row, taps] = (axes.conj().T * scale.T).astype(mean.dtype) @ self.mean[
                    row, taps
                ]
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
        overlap = np.sum(by_lag.real**2 + by_lag.imag**2, axis=0)
        size = np.sqrt(overlap.diagonal()) + 1e-150
        self._coupling = overlap / np.outer(size, size)
        strong = self._coupling[:: self.modes, :: self.modes] > _WEAK_COUPLING / users
        alone = np.count_nonzero(strong) <= users
        self._group = np.arange(users) if alone else csgraph.connected_components(strong, False)[1]
        self._narrow = by_lag.astype(cross.dtype)

    def posterior(self, prior: np.ndarray, start: np.ndarray) -> Taps:
        """For (K B, D) prior variances, by block Gauss-Seidel from the `start` of the means."""
        mean, determined = start * (prior > 0)[..., None], np.zeros(prior.shape)
        blocks, real = [], mean.real.dtype
        steps: list[Any] = []
        # What leaks from each row into each other one, over the noise.
        meet = self._coupling * (self.energy[:, 0] * prior.sum(axis=1))
        meet = meet > _NEGLIGIBLE_LEAK * np.count_nonzero(prior, axis=1)[:, None]
        meet |= meet.T
        for members in self._group == np.unique(self._group)[:, None]:
            inside = members.repeat(self.modes)
            own = np.nonzero(prior * inside[:, None])
            gram = _gram(self.by_lag, own, own)
            gram[np.diag_indices(len(gram))] += 1 / prior[own]
            factor = lapack.zpotrf(gram, lower=1, overwrite_a=1)[0]
            root = lapack.ztrtri(factor, lower=1, overwrite_c=1)[0]
            determined[own] = 1 - np.vecdot(root.T, root.T).real / prior[own]
            blocks.append(_Block(own[0], own[1], root))
            met = prior * (meet[inside].any(axis=0) & ~inside)[:, None]
            solved = (self._group < self._group[members][0]).repeat(self.modes)[:, None]
            others = np.nonzero(met * solved), np.nonzero(met * ~solved)
            couplings = [(each, _gram(self._narrow, own, each)) for each in others]
            steps.append((own, root.astype(mean.dtype, copy=False), *couplings))
        determined = np.maximum(determined, 0)
        coupled = any(each[2][1].size for each in steps)
        trmm = blas.get_blas_funcs("trmm", dtype=mean.dtype)
        for _ in range(_MOST_SWEEPS):
            residual, moved = self.received.copy(), np.zeros_like(self.received)
            for own, root, (earlier, to_earlier), (later, to_later) in steps:
                cross, fresh = self.cross[own], to_earlier @ mean[earlier]
                new = (cross - fresh - to_later @ mean[later]).T
                new = trmm(1, root, new, side=1, lower=1, trans_a=1, overwrite_b=1).conj()
                new = trmm(1, root, new, side=1, lower=1, overwrite_b=1).T.conj()
                change, mean[own] = parts(new - mean[own]), new
                moved += _by_antenna(self.energy[own[0], 0].astype(real) @ change**2)
                # The last term allows for the earlier blocks having been solved before this change.
                pulled = parts(cross) + parts(new) * np.minimum(
                    1 / prior[own][:, None], 1e30
                ).astype(real)
                explained = parts(new) * pulled - change * parts(fresh)
                residual -= _by_antenna(explained.sum(axis=0, dtype=float))
            noise_var = np.maximum(residual, LEAST_NOISE * self.received + 1e-300) / self.elements
            if not coupled or np.mean(moved / noise_var) <= _SETTLED * determined.sum():
                break
        return Taps(mean, prior, determined, residual, blocks, self.modes)


def _by_antenna(values: np.ndarray) -> np.ndarray:
    return values[::2] + values[1::2]


def _gram(
    by_lag: np.ndarray, rows: tuple[np.ndarray, ...], columns: tuple[np.ndarray, ...]
) -> np.ndarray:
    """In Fortran's order, between taps that are given by their rows and delays."""
    lags, size, _ = by_lag.shape
    left = ((rows[1] + lags // 2) * size + rows[0]) * size
    return by_lag.take(left + (columns[0] - columns[1] * size**2)[:, None]).T
