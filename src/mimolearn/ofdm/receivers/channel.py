"""The channel as a sum of delayed paths, whose delay and Doppler profiles are learned with it.

    H[f, s, n, k] = sum over b and d of taps[k, b, d, n] shapes[s, k, b] exp(-2 pi j f delays[d])

Each tap is Gaussian a priori, with a variance for each user and delay that all antennas share,
times that of its mode in time. Those variances maximise the evidence (sparse Bayesian learning, by
MacKay's updates), so delays that hold no path cost nothing, wherever in the prefix a user arrives.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg, ndimage

from ...inference.pooling import pooled
from ..grid import Grid
from ..rows import combined, energies
from ..spectra import used_bins
from .motion import Fading, Motion, own_share
from .taps import LEAST_NOISE, Regression, Taps

_SKIRT = 4  # taps beyond the prefix: a path between two taps spreads over its neighbours
_LEAST_DETERMINED = 0.1  # a tap that the data determines less than this is dropped, for speed
_FAINT_MODE = 0.03  # the same for a tap's later modes, which are not learned one by one
_DECAY = 2.0  # of the typical profile's logarithm, over the longest delay
_ALIAS = 0.7  # the correlation that an exact alias keeps halfway between two taps
_MOST_LEVERAGE = 0.9  # keeps leave-one-out corrections finite
_MOST_SINGLE_SNR = 3e7  # of a tap: beyond it, rounding to single precision outweighs the noise
# Of a matched filter's power by delay: the quantile that is taken as its floor, the standard errors
# by which a path must pass that, and the peak from which the floor is no longer noise.
_FLOOR_QUANTILE, _SHOWN, _SIDELOBES = 0.2, 2.5, 1e3
_MANY_DELAYS = 64
_FIRST_SNR = 100.0  # what the first profile expects otherwise; the first update replaces it
_POOLED_TAPS = 12  # a variance is pooled with its neighbours' until about this many taps show it


class Sums(NamedTuple):
    """Sums over symbols, of what the modes carried (z) and the antennas got (y)."""

    gram: np.ndarray  # (U, K B, K B), of conj(z) z
    cross: np.ndarray  # (U, K B, N), of conj(z) y
    energy: np.ndarray  # (N,), of |y|**2 over all subcarriers
    elements: int
    motion: Motion

    @classmethod
    def of(
        cls, sent: np.ndarray, received: np.ndarray, weight: np.ndarray, motion: Motion
    ) -> "Sums":
        """For (U, S, K) `sent`, (U, S, N) `received` and a (U, S) weight, 0 to leave one out."""
        symbols = np.flatnonzero(weight.any(axis=0))
        sent = motion.spread(sent, symbols)
        adjoint = (sent.conj() * weight[:, symbols, None]).transpose(0, 2, 1)
        gram, cross = combined(adjoint, sent), combined(adjoint, received, symbols)
        energy = energies(received, weight)[1].sum(axis=0)
        return cls(gram, cross, energy, int(np.count_nonzero(weight)), motion)

    def scaled(self, gain: np.ndarray) -> "Sums":
        """As if what was sent had been multiplied by this (U, K) gain."""
        gain = gain.repeat(self.motion.shapes.shape[2], axis=1)
        left = gain.conj()[..., None]
        return self._replace(
            gram=left * self.gram * gain[:, None], cross=left.astype(self.cross.dtype) * self.cross
        )


class Channel(NamedTuple):
    """A fitted channel."""

    modes: np.ndarray  # (U, K, B, N)
    motion: Motion
    taps: np.ndarray  # (K, B, D, N)
    profile: np.ndarray  # (K, D), each tap's prior variance over the noise's
    rungs: np.ndarray  # (K,), as in `Motion`: those that this fit makes likeliest
    noise_var: np.ndarray  # (N,)
    error: Callable[[], np.ndarray]  # (U, K): its variance over the noise's, as a mean over time
    leverage: float  # the share of the observations' noise that the fit took up

    @property
    def response(self) -> np.ndarray:
        """(U, N, K): the first mode, which is all of a still channel."""
        return self.modes[:, :, 0].transpose(0, 2, 1)


class DelayBasis:
    """The delays at which a grid's channels may have paths: a prefix early to a prefix late."""

    def __init__(self, grid: Grid) -> None:
        self.fading, self._frequencies = Fading(grid), grid.frequencies
        # A little finer than the band resolves; whole samples wherever that allows.
        band = (np.ptp(grid.used) + 1) / grid.fft_size
        spacing = 2.0 ** math.floor(math.log2(0.9 / band))
        # Without a prefix, timing errors and short echoes are still worth equalizing.
        reach = max(grid.guard, grid.fft_size / 16) / spacing + _SKIRT
        count = math.ceil(min(reach, grid.fft_size / 2 / spacing - 1))
        self.delays = spacing * np.arange(-count, count + 1)
        # An FFT of this size has a bin for every delay, a `_stride` apart.
        size = grid.fft_size / spacing
        self._size, self._stride = (
            (int(size), 1) if size % 1 == 0 else (grid.fft_size, int(spacing))
        )
        self._bins = used_bins(grid, self._size)
        # Sparse pilots confuse delays, or users, that lie far apart. This prefers the likelier
        # reading: soon after the frame's start.
        outside = np.maximum(-self.delays, self.delays - grid.guard).clip(0) / spacing
        typical = np.exp(-_DECAY * np.abs(self.delays) / self.delays[-1]) / (1 + outside) ** 2
        self.piloted = self._unaliased(grid, _SKIRT * spacing)
        self.typical_profile = typical * self.piloted / (typical @ self.piloted)

    def _unaliased(self, grid: Grid, skirt: float) -> np.ndarray:
        """The delays that pilots may be fitted with: all, unless aliases lie within one prefix."""
        pilots, count = grid.pilots[:, grid.used].transpose(1, 0, 2), len(self.delays)
        gram = np.abs(self.to_delays(pilots.conj().transpose(0, 2, 1) @ pilots, count))
        size = np.sqrt(gram[count // 2].diagonal())
        aliased = np.max(gram / np.outer(size, size), axis=(1, 2)) > _ALIAS
        aliased[count // 2 - 1 : count // 2 + 2] = False
        period = np.abs(self.delays[aliased]).min(initial=np.inf)
        early = min(skirt, period / 4)
        return (self.delays >= -early) & (self.delays < period - early) | np.isinf(period)

    def to_delays(self, values: np.ndarray, count: int) -> np.ndarray:
        """Match values on the subcarriers, the first axis, with `count` delays about zero."""
        spectrum = np.zeros((self._size, *values.shape[1:]), values.dtype)
        spectrum[self._bins] = values
        return fft.ifft(spectrum, axis=0, norm="forward", overwrite_x=True)[self._places(count)]

    def to_subcarriers(self, taps: np.ndarray) -> np.ndarray:
        """The response of taps, on the first axis, at delays about zero."""
        response, places = (
            np.zeros((self._size, *taps.shape[1:]), taps.dtype),
            self._places(len(taps)),
        )
        middle = len(taps) // 2
        response[places[:middle]] = taps[:middle]
        response[places[middle:]] += taps[middle:]  # long lags may wrap round on to the others
        return fft.fft(response, axis=0, overwrite_x=True).take(self._bins, axis=0)

    def _places(self, count: int) -> np.ndarray:
        return (np.arange(count) - count // 2) * self._stride % self._size

    def _first_profile(self, matched: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """The typical one, wherever the (K, D, N) matched filter shows more than its own floor."""
        power = np.vecdot(matched, matched).real / energy
        floor = np.quantile(power, _FLOOR_QUANTILE, axis=1, keepdims=True) + 1e-300
        excess = ndimage.uniform_filter1d(power, 3) / floor - 1
        shown = (excess > _SHOWN / np.sqrt(matched.shape[2])) | (self.delays == 0)
        shape = self.typical_profile / self.typical_profile.max()
        # The floor is not noise where a strong channel's sidelobes make it, or delays are few.
        hidden = (excess.max(axis=1, keepdims=True) > _SIDELOBES) | (len(shape) < _MANY_DELAYS)
        found = shape * shown * (np.maximum(excess, 0) + 1) / energy
        return np.where(hidden, _FIRST_SNR * self.typical_profile, found)

    def fit(
        self,
        sums: Sums,
        profile: np.ndarray | None,
        updates: int,
        noise_var: np.ndarray | None = None,
        distortion: np.ndarray | None = None,
        sparsity: float = 0.0,
        earlier: Channel | None = None,
    ) -> Channel:
        """The posterior mean after `updates` of the profile, and of the noise if it is None.

        Without a `profile`, a still channel starts from what its matched filter shows.
        `distortion` is the (N, N) covariance of what the users send beyond the regressors. It
        arrives through their channels, and would otherwise pass for paths at every delay.
        Paths that the data cannot tell apart share their power as the profile does, unless some
        `sparsity` hands it to the likeliest. An `earlier` fit is the start of the search, and its
        taps set the `_discount` of the later modes.
        """
        motion, antennas, count = sums.motion, len(sums.energy), len(self.delays)
        users = len(motion.rungs)
        cross = np.ascontiguousarray(self.to_delays(sums.cross, count).transpose(1, 0, 2))
        by_lag = self.to_delays(sums.gram, 2 * count - 1)
        regression = Regression(by_lag, cross, sums.energy, sums.elements, users)
        shape = (*motion.variances.shape, count)
        energy = regression.energy.reshape(users, -1, 1)
        if profile is None:
            profile = self._first_profile(cross, energy[:, 0])
        start = np.zeros((*shape, antennas), cross.dtype)
        if earlier is not None:
            shared = min(shape[1], earlier.taps.shape[1])
            start[:, :shared] = earlier.taps[:, :shared]
        mean, variances = start.reshape(cross.shape), motion.variances.copy()
        if earlier is not None and distortion is not None and shape[1] > 1:
            noise = earlier.noise_var if noise_var is None else noise_var
            within = _within(distortion, noise) if noise_var is None else distortion
            variances[:, 1:] *= _discount(start[:, 0], noise, within)[:, None]
        most_snr = 1e12 / count if cross.dtype == complex else _MOST_SINGLE_SNR
        for _ in range(updates):
            # The bounds keep a silent user in the model, and a noiseless one well conditioned.
            strongest = profile == profile.max(axis=1, keepdims=True)
            profile = np.clip(profile, strongest * 1e-3 / energy[:, 0], most_snr / energy[:, 0])
            prior = profile[:, None] * variances[..., None]
            prior[:, 1:] *= prior[:, 1:] * energy[:, 1:] > _FAINT_MODE
            taps = regression.posterior(prior.reshape(-1, count), mean)
            mean, determined = taps.mean, taps.determined.reshape(shape)
            noise = _residual_var(taps, sums) if noise_var is None else noise_var
            if distortion is not None and noise_var is None:
                distortion = _within(distortion, noise)
            power = _snr(mean[:: shape[1]], prior[:, 0] > 0, noise, distortion)
            profile = _better_profile(power, determined[:, 0], antennas)
            profile *= (1 + sparsity) * determined[:, 0] / (determined[:, 0] + sparsity + 1e-300)
        mean = mean.reshape(start.shape)
        modes, rungs = self.to_subcarriers(mean.transpose(2, 0, 1, 3)), 0 * motion.rungs
        if shape[1] > 1:
            whitened, shares = taps.principal()
            power = _snr(whitened, shares > 0, noise, distortion).reshape(shape)
            power *= own_share(modes, self._frequencies)[..., None]
            rungs = self.fading.likeliest(motion, power, shares.reshape(shape), antennas)
        error = cache(lambda: self.to_subcarriers(taps.covariance().T).real)
        leverage = min(determined.sum() / sums.elements, _MOST_LEVERAGE)
        return Channel(modes, motion, mean, profile, rungs, noise, error, leverage)


def _residual_var(taps: Taps, sums: Sums) -> np.ndarray:
    spare = max(sums.elements - taps.determined.sum(), 1e-3)
    least = LEAST_NOISE * (sums.energy + 1e-6 * sums.energy.max()) / sums.elements + 1e-300
    return pooled(np.maximum(taps.residual / spare, least), max(spare, 1) ** -0.5)


def _snr(
    taps: np.ndarray, fitted: np.ndarray, noise_var: np.ndarray, distortion: np.ndarray | None
) -> np.ndarray:
    """Each `fitted` tap's power over the noise's, as a mean over the antennas."""
    rows, snr = taps[fitted], np.zeros(fitted.shape)
    if distortion is None:
        whitened = rows * noise_var**-0.5
    else:
        factor = linalg.cholesky(distortion + np.diag(noise_var), lower=True, check_finite=False)
        whitened = linalg.solve_triangular(
            factor.astype(rows.dtype), rows.T, lower=True, check_finite=False
        ).T
    snr[fitted] = np.vecdot(whitened, whitened).real / len(noise_var)
    return snr


def _within(distortion: np.ndarray, residual_var: np.ndarray) -> np.ndarray:
    """The distortion, cut down to the residual that it is part of."""
    return distortion * min(1, residual_var.sum() / (distortion.trace().real + 1e-300))


def _discount(taps: np.ndarray, noise_var: np.ndarray, distortion: np.ndarray) -> np.ndarray:
    """By how much more `_snr` discounts each user's (K, D, N) taps than it does other directions.

    With few paths, the distortion lies along the first mode but not along the later ones.
    """
    fitted = np.count_nonzero(taps, axis=2) > 0
    plain, whitened = (
        _snr(taps, fitted, noise_var, each).sum(axis=1) for each in (None, distortion)
    )
    usual = np.mean(np.linalg.inv(distortion + np.diag(noise_var)).diagonal().real * noise_var)
    return np.maximum(usual * plain / (whitened + 1e-300), 1)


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
