"""The channel, offsets and gain curves that best explain a set of sufficient statistics."""

from typing import NamedTuple

import numpy as np

from ....inference.gain_curves import GainCurves
from ....inference.noise import Noise
from ....state import LIVE_ANTENNAS, Array, Number, Size, saved

MOST_RIDGE = 30  # over the energy of its regressor
NO_OFFSET = 1e9  # a ridge that holds the offsets at their prior mean
_LEAST_IMAGE_SHARE = 0.3  # of its energy, that no channel must be able to explain
REGRESSORS = Size("regressors")


@saved(
    gram=Array(complex, REGRESSORS, REGRESSORS),
    cross=Array(complex, REGRESSORS, LIVE_ANTENNAS),
    energy=Array(float, LIVE_ANTENNAS, least=0),
    rows=Number(int, least=1),
)
class Statistics(NamedTuple):
    """Sums over rows for regressors F (each user's gain-curve features, then a 1) and samples Y."""

    gram: np.ndarray  # F'F
    cross: np.ndarray  # F'Y
    energy: np.ndarray  # each antenna's
    rows: int

    @classmethod
    def of(cls, features: np.ndarray, samples: np.ndarray) -> "Statistics":
        design = with_constant(features.reshape(len(samples), -1))
        adjoint = design.conj().T
        energy = np.vecdot(samples.T, samples.T).real
        return cls(adjoint @ design, adjoint @ samples, energy, len(samples))

    def plus(self, other: "Statistics") -> "Statistics":
        return Statistics(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


class Regression:
    """Bayesian regression of each antenna's samples on the amplifiers' outputs and a constant.

    Attributes
    ----------
    taps : complex array of shape (K + 1, N)
        The channel's transpose, then the offsets.
    covariance : complex array of shape (K + 1, K + 1)
        Of each antenna's taps, in units of that antenna's noise.
    determined : array of shape (K + 1,)
        The share of each tap that the prior's shrinkage leaves.
    """

    def __init__(self, statistics: Statistics, curves: GainCurves, ridge: np.ndarray) -> None:
        self.statistics, self.curves, self.ridge = statistics, curves, ridge
        users, terms = curves.weights.shape
        adjoint = curves.weights.conj()[:, None]

        def combined(rows: np.ndarray) -> np.ndarray:
            """From a row for each feature to a row for each user; the constant's stays."""
            return np.concatenate(
                [(adjoint @ rows[:-1].reshape(users, terms, -1))[:, 0], rows[-1:]]
            )

        self._coupling = combined(statistics.gram).conj().T
        self._gram, self._cross = combined(self._coupling), combined(statistics.cross)
        self.covariance = np.linalg.inv(self._gram + np.diag(ridge))
        self.taps = self.covariance @ self._cross
        self.determined = np.maximum(1 - ridge * self.covariance.diagonal().real, 1e-9)

    @property
    def spare_rows(self) -> float:
        return max(self.statistics.rows - self.determined.sum(), 1e-6)

    def residual_var(self) -> np.ndarray:
        explained = np.sum(self.taps.conj() * (2 * self._cross - self._gram @ self.taps), axis=0)
        energy = self.statistics.energy
        # The subtraction cannot resolve a smaller residual.
        return np.maximum(
            (energy - explained.real) / self.spare_rows, 1e-12 * energy / self.statistics.rows
        )

    def better_ridge(self, noise_var: np.ndarray, most: float) -> np.ndarray:
        """MacKay's update of each user's prior, and the offsets', from all antennas' taps.

        A user's prior counts at `most` so many times as much as its pilots.
        """
        strength = np.mean(np.abs(self.taps) ** 2 / noise_var, axis=1)
        limits = (
            np.append(np.full(len(strength) - 1, most), MOST_RIDGE) * self._gram.diagonal().real
        )
        ridge = np.minimum(self.determined / (strength + 1e-30), limits)
        return np.where(self.ridge == NO_OFFSET, NO_OFFSET, ridge)

    def better_curves(self, noise: Noise) -> GainCurves:
        """A Gauss-Newton step on all users' curves, allowing for how the taps will follow it."""
        users, count = self.curves.coefficients.shape
        free = np.arange(users * (count + 1)).reshape(users, -1)[:, 1:].ravel()
        owner = np.arange(users).repeat(count)
        coupling, weighted = self._coupling[free], noise.weighted(self.taps).conj()
        shared = coupling @ self.covariance
        antennas, prior = len(noise.variance), self.curves.prior_precisions.ravel()
        # The second term, and its like below, are the taps' uncertainty: without them the curves
        # would fit the noise in the taps.
        gradient = np.sum((self.statistics.cross[free] - coupling @ self.taps) * weighted[owner], 1)
        gradient -= antennas * shared[np.arange(len(free)), owner]
        overlap = weighted @ self.taps.T + antennas * self.covariance.T
        unexplained = self.statistics.gram[np.ix_(free, free)] - shared @ coupling.conj().T
        hessian = unexplained * overlap[np.ix_(owner, owner)]
        # Where pilots are real or constant, an image is only another channel, and must stay unseen.
        images = np.arange(count - 1, len(free), count)
        energies = self.statistics.gram.diagonal()[free[images]].real
        hidden = images[unexplained.diagonal()[images].real < _LEAST_IMAGE_SHARE * energies]
        gradient[hidden] = hessian[hidden] = hessian[:, hidden] = 0
        # The second ridge matters only without noise, where rounding outweighs the prior.
        hessian.flat[:: len(free) + 1] += prior + 1e-12 * hessian.diagonal().real.max()
        covariance = np.linalg.inv(hessian)
        step = covariance @ (gradient - prior * self.curves.coefficients.ravel())
        blocks = covariance.reshape(users, count, users, count)
        return self.curves._replace(
            coefficients=self.curves.coefficients + step.reshape(users, count),
            covariance=blocks[np.arange(users), :, np.arange(users)],
        )


def with_constant(regressors: np.ndarray) -> np.ndarray:
    """Append the column of ones whose coefficient is an antenna's offset."""
    return np.concatenate([regressors, np.ones((len(regressors), 1))], axis=1)
