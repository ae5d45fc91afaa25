"""Noise that is white plus low rank: each antenna's own, and interferers that all antennas hear."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from .. import _kernels
from .._checks import as_contiguous, parts
from ..state import Size
from .pooling import pooled

INTERFERERS = Size("interferers", local=True)
# The largest eigenvalue of white noise passes Marchenko and Pastur's edge by this many of Tracy
# and Widom's scales less than once in 10,000 times.
_EDGE_SCALES = 3.0
_ALIKE = 3  # an eigenvalue within this factor of an interferer's is one too
_MOST_CAUTION = 4
_MOST_INTERFERERS = 24  # bounds the time; weaker ones count as white noise
_MOST_STEPS, _POWER_STEPS = 16, 3
_MOTION_TERMS, _ROWS_PER_TERM = 4, 4  # a cubic in time, while that leaves 3/4 of the rows
_LEAST_LEFT = 0.25  # of the converters' distortion: less noise cannot be measured beside it
_SETTLED = 0.1  # the change in any antenna's log variance under which the fit ends


class Noise(NamedTuple):
    """A row of noise n has the covariance C = E[n'n] = diag(variance) + U'U.

    Each row of U, the `interference`, is the channel of a Gaussian interferer of unit power.
    """

    variance: np.ndarray  # (N,)
    interference: np.ndarray | None = None  # (interferers, N)

    @property
    def rank(self) -> int:
        return 0 if self.interference is None else len(self.interference)

    @property
    def total(self) -> np.ndarray:
        """Each antenna's variance, with the interference."""
        if self.interference is None:
            return self.variance
        return self.variance + np.sum(np.abs(self.interference) ** 2, axis=0)

    def cleaned(self, rows: np.ndarray) -> np.ndarray:
        """Rows of noise, less the interference that they are expected to hold."""
        if self.interference is None:
            return rows
        matched = self.interference.conj().T / self.variance[:, None]
        system = self.interference @ matched + np.eye(self.rank)
        return rows - (rows @ matched) @ np.linalg.solve(system, self.interference)

    def softened(self, rows: np.ndarray) -> np.ndarray:
        """The square root of `cleaned`: each direction is divided by its rms over the noise's."""
        if self.interference is None:
            return rows
        sigma = np.sqrt(self.variance)
        _, sizes, directions = np.linalg.svd(self.interference / sigma, full_matrices=False)
        along = (rows / sigma) @ directions.conj().T
        return rows - (along * (1 - 1 / np.sqrt(1 + sizes**2))) @ directions * sigma

    def weighted(self, rows: np.ndarray) -> np.ndarray:
        """``rows @ inv(C)``, by Woodbury's identity."""
        return self.cleaned(rows) * (1 / self.variance)

    def energies(self, rows: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
        """Each row's energy about the `mean`, after whitening."""
        mean = np.zeros(rows.shape[1], complex) if mean is None else mean
        precision, out = (1 / self.variance).repeat(2), np.empty(len(rows))
        if self.interference is not None:
            rows = rows - mean
            return (parts(self.cleaned(rows)) * parts(rows)) @ precision
        _kernels.common.energies(parts(as_contiguous(rows, complex)), parts(mean), precision, out)
        return out


def noise_in(
    rows: np.ndarray, freedom: float, start: Noise | None = None, excess: np.ndarray | float = 1
) -> Noise:
    """Factor analysis of (T, N) residuals, which have `freedom` degrees of freedom in time.

    A direction is an interferer if white noise would not give so large an eigenvalue. `start`, a
    nearby answer, saves steps. Converters' stand-in samples with an `excess` (see
    `before_converters`) have heavy tails, so their eigenvalues must be larger by that.
    """
    antennas, error = rows.shape[1], freedom**-0.5
    squares = np.einsum("tn,tn->n", parts(rows), parts(rows)).astype(float)
    power = (squares[::2] + squares[1::2]) / freedom
    power = np.maximum(power, 1e-14 * power.max() + 1e-300)
    white = Noise(pooled(power, error))
    noise = start if start is not None and start.rank else white
    most = min(antennas - 1, int(freedom) // 2, _MOST_INTERFERERS)
    if most < 1:
        return white
    allowed, caution = max(2 * noise.rank, 1), min(float(np.mean(excess)), _MOST_CAUTION)
    for _ in range(_MOST_STEPS):
        sigma = np.sqrt(noise.variance)
        values, directions = _principal(rows, sigma, noise, min(allowed + 3, most))
        values = values / freedom
        found, levels = _spikes(values, np.sum(power / noise.variance), antennas, freedom, caution)
        if not found:
            return white
        rank = int(np.sum(values[:found] > values[min(found, allowed) - 1] / _ALIKE))
        level = levels[rank - 1]
        strong, shares = values[:rank], np.abs(directions[:rank]) ** 2
        # An antenna's own noise shows in what is left outside the interferers' span.
        left = np.maximum(power / noise.variance - strong @ shares, 0) * freedom / (freedom - rank)
        inside = shares.sum(axis=0)
        guessed = np.maximum(inside - 0.5, 0)  # too little of such an antenna lies outside
        variance = np.maximum((left + level * guessed) / (1 - inside + guessed), 1e-2 * level)
        variance *= noise.variance
        variance = pooled(
            np.maximum(variance, 1e-6 * power),
            ((freedom - rank) * (1 - rank / antennas) ** 2) ** -0.5,
        )
        powers = _without_sampling_error(strong / level, antennas / freedom) * level
        before, noise = noise, Noise(variance, np.sqrt(powers)[:, None] * directions[:rank] * sigma)
        change = np.abs(np.log(variance / before.variance)).max()
        if rank == found and change < _SETTLED:
            break
        # Until the variances settle, their errors would pass for further interferers.
        allowed = 2 * rank if change < 3 * _SETTLED else rank
    # Errors in the interferers' channels let as much through as this.
    return noise._replace(variance=noise.variance * freedom / (freedom - noise.rank))


def without_channel_errors(
    rows: np.ndarray, sent: np.ndarray, most_terms: int = _MOTION_TERMS
) -> tuple[np.ndarray, int]:
    """Residual rows less what follows the (T, K) symbols, and the degrees of freedom that took.

    A channel that is wrong, or moves, would otherwise pass for an interferer beside each user.
    """
    terms = min(len(rows) // (_ROWS_PER_TERM * sent.shape[1]), most_terms)
    if not terms:
        return rows, 0
    trends = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(rows)), terms - 1)
    basis = np.linalg.qr(
        (trends[..., None] * sent[:, None]).reshape(len(rows), -1).astype(rows.dtype)
    )[0]
    return rows - basis @ (basis.conj().T @ rows), basis.shape[1]


def before_converters(found: Noise, excess: np.ndarray) -> Noise:
    """The noise behind what was `found` in the converters' stand-in samples.

    Those have `excess` times the variance of the converters' input, and the surplus is white.
    """
    if found.interference is None:
        return Noise(found.variance / excess)
    total = found.total / np.maximum(excess, 1)
    surplus = found.total - total
    variance = np.clip(found.variance - surplus, _LEAST_LEFT * surplus, total)
    # Coarse converters' distortion is correlated too, which would inflate the interferers.
    shares = (total - variance) / (found.total - found.variance + 1e-12 * total)
    return Noise(variance, found.interference * np.sqrt(np.minimum(shares, 1)))


@cache
def _probes(count: int, antennas: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, 2 * antennas)).view(complex)


def _principal(
    rows: np.ndarray, sigma: np.ndarray, start: Noise, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The largest energies of ``rows / sigma`` and their directions, by subspace iteration."""
    directions = _probes(count + 1, len(sigma)).copy()
    if start.interference is not None:
        directions[: start.rank] = start.interference[: count + 1] / sigma
    for _ in range(_POWER_STEPS):
        weights = (directions.conj() * (1 / sigma)).T.astype(rows.dtype)
        signals = scipy.linalg.qr(rows @ weights, mode="economic", check_finite=False)[0]
        directions = signals.conj().T @ rows * (1 / sigma)
    _, sizes, directions = np.linalg.svd(directions, full_matrices=False)
    return sizes[:count] ** 2, directions[:count]


def _spikes(
    values: np.ndarray, trace: float, antennas: int, freedom: float, caution: float
) -> tuple[int, np.ndarray]:
    """How many eigenvalues stand clear of the noise, and the noise's level under each."""
    rank = np.arange(1, len(values) + 1)
    across, along = antennas - rank, freedom - rank
    levels = np.maximum(trace - np.cumsum(values), 1e-6 * trace) * freedom / (across * along)
    roots = np.sqrt(across + 1), np.sqrt(along + 1)
    width = roots[0] + roots[1]
    edges = (width**2 + _EDGE_SCALES * width * np.cbrt(1 / roots[0] + 1 / roots[1])) / freedom
    # A level from few numbers is itself uncertain.
    clear = np.flatnonzero(values > caution * edges * levels * np.exp(3 / np.sqrt(across * along)))
    return int(clear[-1]) + 1 if len(clear) else 0, levels


def _without_sampling_error(values: np.ndarray, aspect: float) -> np.ndarray:
    """The power that lies along each sample eigenvector, over unit noise (the spiked model)."""
    middle = (values - 1 - aspect) / 2
    power = np.maximum(middle + np.sqrt(np.maximum(middle**2 - aspect, 0)), np.sqrt(aspect))
    return (power**2 - aspect) / (power + aspect) + 1e-9
