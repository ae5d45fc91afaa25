"""From equalized symbols to their posteriors, and to noise variances that they bear out."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._checks import parts
from ...modulation import Constellation
from ..grid import Grid
from .precoding import Pair, Precoding

OUTLIER = 4.0  # standard errors beyond which a variance is taken as measured
_POSTERIOR_PASSES = 2  # across a precoder's DFT; they are repeated in every round


class Elements:
    """A grid's used subcarriers as the receivers see them.

    Attributes
    ----------
    pilots : complex array of shape (K, S, U)
    data, occupied : bool arrays of shape (S, U) and (K, S, U)
    """

    def __init__(self, grid: Grid) -> None:
        self.pilots = np.ascontiguousarray(grid.pilots[:, grid.used].transpose(2, 0, 1))
        self.data = np.ascontiguousarray(grid.data[:, grid.used])
        self.occupied = self.data | (self.pilots != 0)
        self.levels, self.spacing = axis_levels(grid.constellation)
        self.precoding = Precoding(self.data, self._denoise) if grid.transform_precoding else None

    def posterior(self, z: np.ndarray, noise_var: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of what was sent, for (K, S, U) estimates in Gaussian noise."""
        if self.precoding is None:
            return self._posterior(z, noise_var, self.pilots, self.data)
        mean, variance = self._by_rows(self.precoding.posterior, z, noise_var, _POSTERIOR_PASSES)
        return np.where(self.data, mean, self.pilots), variance * self.data

    def squared_errors(self, z: np.ndarray, noise_var: np.ndarray) -> np.ndarray:
        """Of those estimates, as the posterior expects them."""
        if self.precoding is None:
            return self._posterior(z, noise_var, self.pilots, self.data, with_mean=False)[1]
        mean, variance = self.posterior(z, noise_var)
        return np.abs(z - mean) ** 2 + variance

    def despread(self, estimates: "Estimates", passes: int) -> "Estimates":
        """Estimates of the constellation's points, which `without_precoding` describes."""
        if self.precoding is None:
            return estimates
        return Estimates(*self._by_rows(self.precoding.despread, *estimates, passes))

    def without_precoding(self) -> "Elements":
        plain = copy.copy(self)
        plain.precoding = None
        return plain

    def _by_rows(
        self, method: Callable[..., Pair], z: np.ndarray, noise_var: np.ndarray, passes: int
    ) -> Pair:
        rows = [each.reshape(-1, z.shape[2]) for each in np.broadcast_arrays(z, noise_var)]
        mean, variance = method(rows, np.arange(len(rows[0])) % z.shape[1], passes)
        return mean.reshape(z.shape), variance.reshape(z.shape)

    def _denoise(self, z: np.ndarray, noise_var: np.ndarray) -> Pair:
        return self._posterior(z, noise_var, np.zeros_like(z), np.ones((1, z.shape[-1]), bool))

    def _posterior(
        self,
        z: np.ndarray,
        noise_var: np.ndarray,
        pilots: np.ndarray,
        data: np.ndarray,
        with_mean: bool = True,
    ) -> Pair:
        def rows(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values).reshape(-1, z.shape[-1])

        mean = np.empty(z.shape if with_mean else (0, z.shape[-1]), complex)
        variance = np.empty(z.shape)
        _kernels.ofdm.symbol_posterior(
            parts(rows(z)), rows(np.broadcast_to(noise_var, z.shape)), parts(rows(pilots)),
            data.view(np.uint8), self.levels, self.spacing, parts(rows(mean)), rows(variance),
        )  # fmt: skip
        return mean, variance


class Estimates(NamedTuple):
    """Unbiased (K, S, U) estimates of the resource elements, and their errors' variance."""

    symbols: np.ndarray
    variance: np.ndarray


def axis_levels(constellation: Constellation) -> tuple[int, float]:
    """The number of levels on each real axis, and the distance between them."""
    levels = np.unique(constellation.points.real)
    return len(levels), float(levels[1] - levels[0])


def credible(ratio: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Measured ratios of variances, pulled to 1 as far as `count` samples each could explain them.

    This is empirical Bayes along the last axis, except that a clear outlier stands.
    """
    sampling_var = 1 / np.maximum(count, 1e-9)
    excess = np.where(count > 0, ratio - 1, 0)
    outlier = np.log(np.maximum(1 + excess, 1e-9)) > OUTLIER * np.sqrt(sampling_var)
    weight = count * ~outlier
    spread = np.sum(weight * (excess**2 - sampling_var), axis=-1, keepdims=True)
    spread = np.maximum(spread / np.maximum(weight.sum(axis=-1, keepdims=True), 1e-9), 0)
    return 1 + excess * np.where(outlier, 1, spread / (spread + sampling_var))
