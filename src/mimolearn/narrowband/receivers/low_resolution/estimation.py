"""The Bussgang LMMSE channel estimator (Li, Tao, Seco-Granados, Mezghani, Swindlehurst, Liu 2017).

Without the converters' mean and gain, the T readings of one antenna are

    z = X h + w + d,    h ~ CN(0, B),  w ~ CN(0, noise_var I)

for (T, K) pilots X. The distortion d follows the arcsine law at 1 bit, and is white at more bits.
With C the covariance of w + d, the estimate is

    (B^-1 + X' C^-1 X)^-1 X' C^-1 z

It is found as the unbiased estimate, of covariance E = (X' C^-1 X)^-1, times B (B + E)^-1.
"""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from scipy import linalg

from ...._checks import joined, parts
from ....hardware.front_end import LEAST_DISTORTION_LOAD
from ....inference.bussgang import decomposed, sign_distortion
from ....inference.cells import Cells, linearize
from ....inference.pooling import pooled
from .base import LEAST_NOISE

EXACT_PILOTS = 512  # the arcsine law is inverted over blocks of at most so many rows
_NOISE_ROWS = 128  # over which the arcsine law is fitted to the residual
_POWER_ROWS, _POWER_STEPS = 1024, 6  # give an antenna's power to about 3%
_POWER_ERROR = 1.5  # measured: the most by which 2 bits misjudge one PSK user's power, relatively
_UNMEASURED_NOISE = 0.03  # of the power: a cautious guess, where no pilot is spare
_LEAST_SIGNAL = 0.02  # of its measured power, which an antenna or a user is held to have
_LEAST_SIGN_NOISE = 1e-4  # of the power; with less, rows that repeat make the arcsine law singular
_LEAST_GAIN = 1e-3  # of a converter that is all but saturated
_SCALES = np.geomspace(1 / 30, 30, 69)  # tried for a 1-bit input, about what its range suggests


class ChannelEstimate(NamedTuple):
    channel: np.ndarray  # (N, K)
    error_var: np.ndarray  # (N, K)
    noise_var: float


def estimate_channel(
    received: np.ndarray,
    pilots: np.ndarray,
    bias: np.ndarray,
    cells: Cells | None,
    noise_var: float | None,
    channel_var: np.ndarray | None,
) -> ChannelEstimate:
    """What is None is measured. Then B is each user's share times each antenna's signal power."""
    (rows, users), antennas = pilots.shape, received.shape[1]
    energies, inverse = np.abs(pilots) ** 2, np.linalg.pinv(pilots)
    signs = np.zeros(antennas, bool) if cells is None else cells.top[::2] < 1
    if channel_var is None or noise_var is None:
        power = _input_power(received, energies, bias, cells)
    else:
        power = np.full(antennas, energies.mean(axis=0) @ channel_var + noise_var)
    z, distortion = _stand_ins(received, bias, cells, power)
    unbiased = (inverse @ z).T
    residual = np.sum(np.abs(z - pilots @ unbiased.T) ** 2, axis=0) / max(rows - users, 1)
    spread = np.sum(np.abs(inverse) ** 2, axis=1)  # of each user's estimate, in unit noise

    if channel_var is None:
        measured = np.mean(np.abs(unbiased) ** 2 / power[:, None], axis=0)
        shares = np.maximum(measured - np.mean(residual / power) * spread, _LEAST_SIGNAL * measured)
        shares = np.maximum(shares, LEAST_NOISE / energies.mean())
    else:
        shares = channel_var
    shares = shares / (energies.mean(axis=0) @ shares)
    scaled = pilots * np.sqrt(shares)
    # At 1 bit, the arcsine law holds all of the distortion but what a bias adds.
    white = np.maximum(distortion - signs * (np.pi / 2 - 1) * power, 0)
    if noise_var is None:
        noise_var = _noise_var(z, scaled, residual, white, power, signs)
    noise_var = max(noise_var, LEAST_NOISE * power.mean())

    covariance = (noise_var + white)[:, None, None] * (inverse @ inverse.conj().T)
    if cells is not None and signs.any():
        noise = float(np.clip(np.mean(noise_var / power[signs]), _LEAST_SIGN_NOISE, 0.999))
        arcsine = _SignPilots(pilots, shares * (1 - noise), noise, np.mean((white / power)[signs]))
        readings = _stand_ins(
            received.compress(signs, axis=1),
            bias[signs],
            cells.at(signs),
            power[signs],
            arcsine.rms,
        )[0]
        weights, own = arcsine.unbiased_estimator()
        unbiased[signs], covariance[signs] = (weights @ readings).T, power[signs, None, None] * own

    if channel_var is None:
        signal = np.maximum(pooled(power, rows**-0.5) - noise_var, _LEAST_SIGNAL * power)
        prior = np.outer(signal, shares)
    else:
        prior = np.tile(channel_var, (antennas, 1))
    total = covariance + prior[..., None] * np.eye(users)
    solved = np.linalg.solve(total, np.dstack([unbiased, covariance]))
    error_var = prior * solved[..., 1:].diagonal(axis1=1, axis2=2).real
    return ChannelEstimate(prior * solved[..., 0], np.maximum(error_var, 0), noise_var)


def _input_power(
    received: np.ndarray, energies: np.ndarray, bias: np.ndarray, cells: Cells | None
) -> np.ndarray:
    """Each antenna's, before its converter. `energies` are those of the (T, K) pilots."""
    power = np.mean(np.abs(received - bias) ** 2, axis=0)
    power = np.maximum(power, LEAST_NOISE * (power.max() or 1))
    if cells is None:
        return power
    # The rms for which a gain control would choose each range.
    bits = np.minimum(cells.bits, len(LEAST_DISTORTION_LOAD)).round().astype(int)
    rms = cells.step * (cells.top + 0.5) / np.take(LEAST_DISTORTION_LOAD, bits - 1)
    rms *= np.sqrt(energies.mean())
    signs = cells.top[::2] < 1
    if not signs.all():
        sampled = received[:: -(-len(received) // _POWER_ROWS)].copy()
        edges, mean = cells.edges(sampled), np.tile(bias, (len(sampled), 1))
        for _ in range(_POWER_STEPS):
            power = power * linearize(edges, mean, power).misfit.clip(1 / 4, 4)
    ranged = ~signs & np.isfinite(cells.top[::2])
    if ranged.any() and np.ptp(rms[::2][ranged]) > 0:
        # Few users are not Gaussian, which misleads that fit. Ranges that agree with it are better.
        implied = 2 * rms[::2][ranged] ** 2
        ratio = np.median(power[ranged] / implied)
        if max(ratio, 1 / ratio) < 1 + _POWER_ERROR / energies.shape[1]:
            power[ranged] = implied
    if signs.any():
        own = signs.repeat(2)
        means = parts(received.mean(axis=0))[own] / (cells.step[own] / 2)
        scale = _scale_from_bias(means, parts(bias)[own] / rms[own])
        power[signs] = 2 * (scale * rms[own][::2]) ** 2
    return power


def _scale_from_bias(means: np.ndarray, bias: np.ndarray) -> float:
    """The likeliest factor on 1-bit inputs' rms, since a sign has the mean erf(bias / rms)."""
    expected = scipy.special.erf(bias / (np.sqrt(2) * _SCALES[:, None]))
    misfit = np.sum((means - expected) ** 2, axis=1) + 1e-12
    # The prior's rate keeps the factor at exactly 1 unless the readings prove another.
    return float(_SCALES[np.argmin(len(means) / 2 * np.log(misfit) + 4 * np.abs(np.log(_SCALES)))])


def _stand_ins(
    received: np.ndarray,
    bias: np.ndarray,
    cells: Cells | None,
    power: np.ndarray,
    row_rms: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The (T, N) readings z, referred to the input, and the (N,) variance of their distortion.

    `row_rms` is each row's relative size. It is for 1-bit converters, whose gain follows it.
    """
    sigma = np.sqrt(power / 2).repeat(2)
    mean, gain, distortion = decomposed(cells, parts(bias), sigma)
    gain = np.maximum(
        gain, _LEAST_GAIN * (1 if cells is None else np.minimum(gain.max(), 1)) + 1e-30
    )
    distortion = (distortion / gain**2).reshape(-1, 2).sum(axis=1)
    if cells is not None and row_rms is not None:
        relative = parts(bias) / (sigma * row_rms[:, None])
        mean = cells.step / 2 * scipy.special.erf(relative / np.sqrt(2))
        gain = gain / row_rms[:, None]
    live = received.any(axis=0)
    return joined((parts(received) - mean) / gain) * live, distortion


def _noise_var(
    z: np.ndarray,
    scaled: np.ndarray,
    residual: np.ndarray,
    white: np.ndarray,
    power: np.ndarray,
    signs: np.ndarray,
) -> float:
    """That for which the model expects the least-squares residual that was found.

    `scaled` are the pilots times the root of each user's share of the power.
    """
    rows, users = scaled.shape
    if rows == users:
        return float(_UNMEASURED_NOISE * power.mean())
    if not signs.all():
        residual, white = residual[~signs], white[~signs]
        weights = 1 / (residual + np.median(residual) + LEAST_NOISE * power.mean()) ** 2
        least = _LEAST_SIGNAL * residual.min()
        return float(max(np.average(residual - white, weights=weights), least))
    picked = np.random.default_rng(0).permutation(rows)[: max(_NOISE_ROWS, 2 * users)]
    z, scaled = z[picked], scaled[picked]
    outside = linalg.null_space(scaled.conj().T)
    found = np.mean((np.mean(np.abs(outside.conj().T @ z) ** 2, axis=0) - white) / power)
    projector = outside @ outside.conj().T / outside.shape[1]

    def excess(noise: float) -> float:
        model = _SignPilots(scaled, np.full(users, 1 - noise), noise, 0)
        error = model.covariance(np.arange(len(z))) / np.outer(model.rms, model.rms)
        return float(np.vdot(projector, error).real - found)

    low, high = _LEAST_SIGN_NOISE, 1 - _LEAST_SIGNAL
    if excess(low) * excess(high) < 0:
        return float(scipy.optimize.brentq(excess, low, high, rtol=0.01) * power.mean())
    return float((low if excess(low) > 0 else high) * power.mean())


class _SignPilots:
    """Pilots as 1-bit converters read them, for an input of unit mean power.

    `shares` is the diagonal of B, and `white` is further distortion that is uncorrelated.
    """

    def __init__(self, pilots: np.ndarray, shares: np.ndarray, noise: float, white: float) -> None:
        self.pilots, self.noise, self.white = pilots, noise, white
        self.rms = np.sqrt(np.abs(pilots) ** 2 @ shares + noise)
        self.unit = pilots * np.sqrt(shares) / self.rms[:, None]

    def covariance(self, rows: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
        """C, among these rows or between them and `others`."""
        columns = rows if others is None else others
        correlation = self.unit[rows] @ self.unit[columns].conj().T
        if others is None:
            np.fill_diagonal(correlation, 1)
        covariance = sign_distortion(correlation) * np.outer(self.rms[rows], self.rms[columns])
        if others is None:
            covariance.flat[:: len(rows) + 1] += self.noise + self.white * self.rms[rows] ** 2
        return covariance

    def unbiased_estimator(self) -> tuple[np.ndarray, np.ndarray]:
        """Its (K, T) weights, and E. With one block of rows, it is the best one.

        Longer pilots are dealt at random into blocks, and C is inverted in each alone. E still
        counts the distortion that blocks share, taking the first two as typical.
        """
        rows = len(self.pilots)
        count = -(-rows // EXACT_PILOTS)
        blocks = np.array_split(np.random.default_rng(0).permutation(rows), count)
        weighted = np.empty_like(self.pilots)
        for block in blocks:
            factor = linalg.cho_factor(self.covariance(block), check_finite=False)
            weighted[block] = linalg.cho_solve(factor, self.pilots[block], check_finite=False)
        covariance = np.linalg.inv(weighted.conj().T @ self.pilots)
        weights = covariance @ weighted.conj().T
        if count > 1:
            first, second = blocks[:2]
            pair = weights[:, first] @ self.covariance(first, second) @ weights[:, second].conj().T
            variances, axes = np.linalg.eigh((pair + pair.conj().T) * count * (count - 1) / 2)
            covariance = covariance + (axes * variances.clip(0)) @ axes.conj().T
        return weights, covariance
