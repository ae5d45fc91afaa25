"""The channel as a sum of delayed paths, whose power delay profile is learned with it.

    H[f, n, k] = sum over d of taps[k, d, n] exp(-2 pi j f delays[d])

Each tap is Gaussian a priori, with a variance for each user and delay that all antennas share.
Those variances maximise the evidence (sparse Bayesian learning, by MacKay's updates), so delays
that hold no path cost nothing, wherever in the prefix a user arrives.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack
from scipy.sparse import csgraph

from ...inference.pooling import pooled
from ..grid import Grid

LEAST_NOISE = 1e-10  # of an antenna's power: a smaller residual is lost in rounding
_SKIRT = 4  # taps beyond the prefix: a path between two taps spreads over its neighbours
_LEAST_DETERMINED = 0.1  # a tap that the data determines less than this is dropped, for speed
_DECAY = 2.0  # of the typical profile's logarithm, over the longest delay
_MOST_LEVERAGE = 0.9  # keeps leave-one-out corrections finite
_POOLED_TAPS = 12  # a variance is pooled with its neighbours' until about this many taps show it


class Sums(NamedTuple):
    """Sufficient statistics over symbols, for what the users sent (z) and the antennas got (y)."""

    gram: np.ndarray  # (U, K, K), of conj(z) z
    cross: np.ndarray  # (U, K, N), of conj(z) y
    energy: np.ndarray  # (N,), of |y|**2 over all subcarriers
    elements: int

    @classmethod
    def of(cls, sent: np.ndarray, received: np.ndarray, weight: np.ndarray) -> "Sums":
        """For (U, S, K) `sent`, (U, S, N) `received` and a (U, S) weight, 0 to leave one out."""
        adjoint = (sent.conj() * weight[..., None]).transpose(0, 2, 1)
        energy = np.tensordot(weight, received.real**2 + received.imag**2, 2)
        return cls(adjoint @ sent, adjoint @ received, energy, int(np.count_nonzero(weight)))

    def scaled(self, gain: np.ndarray) -> "Sums":
        """As if what was sent had been multiplied by this (U, K) gain."""
        left = gain.conj()[..., None]
        return self._replace(gram=left * self.gram * gain[:, None], cross=left * self.cross)


class Channel(NamedTuple):
    """A fitted channel."""

    response: np.ndarray  # (U, N, K)
    profile: np.ndarray  # (K, D), each tap's prior variance over the noise's
    noise_var: np.ndarray  # (N,)
    error: np.ndarray  # (U, K), the response's variance over the noise's
    leverage: float  # the share of the observations' noise that the fit took up


class DelayBasis:
    """The delays at which a grid's channels may have paths: a prefix early to a prefix late.

    `power` is each antenna's.
    """

    def __init__(self, grid: Grid, power: np.ndarray) -> None:
        self._least_noise = LEAST_NOISE * power / grid.mean_power
        # A little finer than the band resolves; whole samples wherever that allows.
        band = (np.ptp(grid.used) + 1) / grid.fft_size
        spacing = 2.0 ** math.floor(math.log2(0.9 / band))
        # Without a prefix, timing errors and short echoes are still worth equalizing.
        reach = max(grid.guard, grid.fft_size / 16) / spacing + _SKIRT
        count = math.ceil(min(reach, grid.fft_size / 2 / spacing - 1))
        self.delays = spacing * np.arange(-count, count + 1)
        self.steering = np.exp(-2j * np.pi * np.outer(grid.frequencies, self.delays))
        self._lags = np.exp(
            2j * np.pi * spacing * np.outer(np.arange(-2 * count, 2 * count + 1), grid.frequencies)
        )
        # Sparse pilots confuse delays, or users, that lie far apart. This prefers the likelier
        # reading: soon after the frame's start.
        outside = np.maximum(-self.delays, self.delays - grid.guard).clip(0) / spacing
        typical = np.exp(-_DECAY * np.abs(self.delays) / self.delays[-1]) / (1 + outside) ** 2
        self.typical_profile = typical / typical.sum()

    def fit(
        self,
        sums: Sums,
        profile: np.ndarray,
        updates: int,
        noise_var: np.ndarray | None = None,
        distortion: np.ndarray | None = None,
        sparsity: float = 0.0,
    ) -> Channel:
        """The posterior mean after `updates` of the profile, and of the noise if it is None.

        `distortion` is the (N, N) covariance of what the users send beyond the regressors. It
        arrives through their channels, and would otherwise pass for paths at every delay.
        Paths that the data cannot tell apart share their power as the profile does, unless some
        `sparsity` hands it to the likeliest.
        """
        users, count = profile.shape
        by_lag = (self._lags @ sums.gram.reshape(len(sums.gram), -1)).reshape(-1, users, users)
        cross = np.tensordot(self.steering.conj(), sums.cross, (0, 0)).transpose(1, 0, 2)
        energy = by_lag[count - 1].diagonal().real[:, None] + 1e-30
        # Users who never send on the same element are separate problems.
        group = csgraph.connected_components(sums.gram.any(axis=0), directed=False)[1]
        for _ in range(updates):
            # The bounds keep a silent user in the model, and a noiseless one well conditioned.
            strongest = profile == profile.max(axis=1, keepdims=True)
            profile = np.clip(profile, strongest * 1e-3 / energy, 1e12 / count / energy)
            taps = _posterior(by_lag, cross, profile, group)
            noise = (
                self._residual_var(sums, cross, profile, taps) if noise_var is None else noise_var
            )
            profile = _better_profile(
                _snr(taps.mean, noise, distortion), taps.determined, len(noise)
            )
            profile *= (1 + sparsity) * taps.determined / (taps.determined + sparsity + 1e-300)
        response = np.tensordot(self.steering, taps.mean.transpose(1, 2, 0), 1)
        error = np.vecdot(self.steering, self.steering @ taps.covariance).real.T
        leverage = min(taps.determined.sum() / sums.elements, _MOST_LEVERAGE)
        return Channel(response, profile, noise, error, leverage)

    def _residual_var(
        self, sums: Sums, cross: np.ndarray, profile: np.ndarray, taps: "_Taps"
    ) -> np.ndarray:
        explained = np.sum((taps.mean.conj() * cross).real, axis=(0, 1))
        explained += (1 / profile[profile > 0]) @ np.abs(taps.mean[profile > 0]) ** 2
        spare = max(sums.elements - taps.determined.sum(), 1e-3)
        noise_var = np.maximum((sums.energy - explained) / spare, self._least_noise)
        return pooled(noise_var, max(spare, 1) ** -0.5)


class _Taps(NamedTuple):
    mean: np.ndarray  # (K, D, N)
    covariance: np.ndarray  # (K, D, D), over the noise's variance
    determined: np.ndarray  # (K, D), the share of each tap that the data determines


def _posterior(
    by_lag: np.ndarray, cross: np.ndarray, profile: np.ndarray, group: np.ndarray
) -> _Taps:
    """Ridge regression on the taps that `profile` allows. Their Gram matrix is block Toeplitz."""
    users, count = profile.shape
    mean, covariance = np.zeros(cross.shape, complex), np.zeros((users, count, count), complex)
    for members in group == np.unique(group)[:, None]:
        user, tap = np.nonzero(profile * members[:, None])
        gram = by_lag[tap - tap[:, None] + count - 1, user, user[:, None]].T
        gram[np.diag_indices(len(gram))] += 1 / profile[user, tap]
        factor = lapack.zpotrf(gram, lower=1, overwrite_a=1)[0]
        mean[user, tap] = lapack.zpotrs(factor, cross[user, tap], lower=1)[0]
        inverse = lapack.ztrtri(factor, lower=1, overwrite_c=1)[0]
        for each in np.flatnonzero(members):
            own, delays = inverse[np.argmax(user == each) :, user == each], tap[user == each]
            covariance[each, delays[:, None], delays] = own.conj().T @ own
    variance = covariance.diagonal(axis1=1, axis2=2).real
    determined = np.where(profile > 0, 1 - variance / (profile + 1e-300), 0)
    return _Taps(mean, covariance, np.maximum(determined, 0))


def _snr(taps: np.ndarray, noise_var: np.ndarray, distortion: np.ndarray | None) -> np.ndarray:
    """Each tap's power over the noise's, as a mean over the antennas."""
    if distortion is None:
        return np.mean(np.abs(taps) ** 2 / noise_var, axis=2)
    rows = taps.reshape(-1, len(noise_var))
    whitened = np.linalg.solve(distortion + np.diag(noise_var), rows.T).T
    return np.vecdot(rows, whitened).real.reshape(taps.shape[:2]) / len(noise_var)


def _better_profile(power: np.ndarray, determined: np.ndarray, antennas: int) -> np.ndarray:
    """MacKay's rule: a tap's power, over the share of it that the data determines."""
    own = np.maximum(power / np.maximum(determined, 1e-12), 1e-300)
    # Few antennas show a tap's variance only roughly, so it is mixed with its neighbours', in
    # the logarithm, which keeps a strong path from raising them much.
    beside = ndimage.uniform_filter1d(np.stack([power, determined]), 3, mode="constant")
    local = np.maximum(beside[0] / np.maximum(beside[1], 1e-12), 1e-300)
    share = 1 / (1 + antennas * antennas / _POOLED_TAPS)
    profile = own ** (1 - share) * local**share
    return np.where(determined > _LEAST_DETERMINED * np.minimum(determined.max(), 1), profile, 0)
