"""Carrier offsets before any decision, from the cyclic prefixes and the pilots.

Offsets are in cycles a sample.
"""

from collections.abc import Iterator

import numpy as np

from ..._checks import joined, parts
from ..grid import Grid
from ..rows import covariance_of, energies, shifted, spread_over

_LOUD = 10.0  # times the median power, which a Gaussian sample passes once in a thousand
_OBVIOUS = 10.0  # times the variance of the signal's own mean
_OTHERS, _FEWEST_OTHERS = 2, 2048  # samples for each in a prefix, and in all: more add little
_USER_SPREAD = 0.1  # subcarriers: how far a user's offset is expected from the others'
_ALIKE = 0.01  # the least squared distance between two users' covariances that counts
_LEAST_ERROR = 0.1  # of the strongest direction's power: the channel is only roughly known
_MOST_APART = 0.4  # subcarriers: beyond this, a user's interference cannot be cancelled
# Nats. Phase noise and distortion limit how sure pilots can be between aliases, whatever the SNR.
_MOST_EVIDENCE = 100.0
_RULED_OUT = 12.0  # nats by which the prefixes must be against an alias


class Prefixes:
    """What a frame's (length, N) samples show before any FFT.

    Attributes
    ----------
    dc : complex array of shape (N,)
        As given; or the antennas' means, unless the signal's own mean could explain them.
    power : array of shape (N,)
        About them.
    """

    def __init__(self, grid: Grid, received: np.ndarray, dc: np.ndarray | None = None) -> None:
        self.grid, size = grid, grid.fft_size
        found, self.power = _dc_and_power(grid, received)
        self.dc = found if dc is None else dc
        symbol = np.arange(grid.symbols).repeat(grid.prefix + size)
        repeated = (np.arange(grid.length) < grid.body_starts[symbol])[: grid.length - size]
        self._count = count = int(repeated.sum())
        if not count:
            return
        # A tone repeats everywhere, so what other samples show of that is taken off.
        others = spread_over(np.flatnonzero(~repeated), max(_OTHERS * count, _FEWEST_OTHERS))
        rows = np.append(np.flatnonzero(repeated), others)
        weight = np.where(repeated[rows], 1 / count, -1 / max(len(others), 1))
        early, late = (
            shifted(received, rows, self.dc, 1),
            shifted(received, rows + size, self.dc, weight),
        )
        repetition = late.T @ early.conj()
        if len(rows) < _FEWEST_OTHERS:
            early = shifted(received, np.arange(grid.length), self.dc, 1)
        values, self._axes = np.linalg.eigh(covariance_of(early) / len(early))
        self._values = np.maximum(values, 0)
        self._repetition = self._axes.conj().T @ repetition @ self._axes

    def _whitened(self, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A whitening, and after it the powers and the prefixes' covariance with their copies.

        Each strong direction gets equal weight, so that no one source decides. Those under `floor`
        times the mean count for less.
        """
        scales = 1 / (self._values + floor * self._values.mean() + 1e-300)
        root = np.sqrt(scales)
        return (
            self._axes.conj() * root,
            self._values * scales,
            self._repetition * np.outer(root, root),
        )

    def common_offset(self, expected: float, doubt: float = 0.0) -> float | None:
        """The offset, within half a subcarrier of `expected`, at which they repeat, if any.

        One within `doubt` standard errors of `expected` is taken to be that.
        """
        if not self._count:
            return None
        (_, powers, repetition), cycle = self._whitened(1.0), 2 * np.pi * self.grid.fft_size
        correlation = np.trace(repetition) * np.exp(-1j * cycle * expected)
        by_chance = np.sum(powers**2) / self._count
        if abs(correlation) ** 2 <= 9 * by_chance:
            return None
        angle = float(np.angle(correlation))
        return expected + angle / cycle * (
            abs(angle * correlation) ** 2 >= doubt**2 * by_chance / 2
        )

    def offsets(self, channel: np.ndarray, common: float) -> tuple[np.ndarray, np.ndarray]:
        """Each user's offset from `common`, and its variance, for a (U, N, K) channel.

        The prefixes repeat with the sum of the users' spatial covariances, each turned by its own
        offset. That is rough, but has none of the aliases of pilots that lie far apart.
        """
        grid, count = self.grid, self._count
        users, cycle = grid.users, 2 * np.pi * grid.fft_size
        prior_var = (2 * np.pi * _USER_SPREAD) ** 2
        if not count:
            return np.zeros(users), np.full(users, prior_var / cycle**2)
        # A weak user's direction must count in full.
        whitening, powers, repetition = self._whitened(1e-4)
        repetition *= np.exp(-1j * cycle * common)
        # A channel within the prefix changes little over this many subcarriers.
        stride = max(min(grid.fft_size // (3 * grid.guard + 1), len(channel) // 64), 1)
        whitened = channel[::stride].transpose(2, 0, 1) @ whitening.astype(channel.dtype)
        shapes = np.array([covariance_of(each).ravel() for each in whitened])
        gram = (shapes.conj() @ shapes.T).real
        sizes = np.sqrt(gram.diagonal()) + 1e-150
        gram /= np.outer(sizes, sizes)
        # Users whose covariances are alike cannot be told apart, and share their mean.
        inverse = np.linalg.inv(gram + _ALIKE * np.eye(users))
        turned = inverse @ (shapes.conj() @ repetition.ravel() / sizes)
        # The error of a product is the signal in it times what does not repeat.
        power = powers.max()
        error_var = power * max(power - np.abs(repetition.diagonal()).max(), _LEAST_ERROR) / count
        angle_var = error_var * inverse.diagonal() / (np.abs(turned) ** 2 + 1e-150)
        angle_var += prior_var * (_ALIKE * inverse.diagonal()) ** 2
        kept = prior_var / (prior_var + angle_var)
        return kept * np.angle(turned) / cycle, kept * angle_var / cycle**2

    def aliases(
        self, channel: np.ndarray, common: float, rate: np.ndarray, span: float
    ) -> Iterator[tuple[float, np.ndarray]]:
        """The shifts of the users' `rate` that pilots `span` samples apart cannot see and the
        prefixes do not rule out, each with the prefixes' (K,) nats against it.

        A generator, so that a frame whose phase needs no search does not pay for it.
        """
        if not span:
            return
        rough, variance = self.offsets(channel, common)
        # A narrow signal changes little within a prefix, so its samples err together.
        variance = variance * self.grid.fft_size / len(self.grid.used)
        for shift in np.array([-2, -1, 1, 2]) / span:
            cost = ((rate + shift - rough) ** 2 - (rate - rough) ** 2) / (2 * variance)
            if cost.min() < _RULED_OUT:
                yield shift, cost


def _dc_and_power(grid: Grid, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    real = parts(received)
    power = np.vecdot(real, real)
    # Weighted, so that a few loud samples do not decide.
    weight = 1 / np.maximum(power, _LOUD * np.median(power[power > 0]))
    weight /= weight.sum()
    mean = joined(weight @ real).astype(complex)
    centred = shifted(received, np.arange(len(received)), mean, 1)[:, None]
    variance = energies(centred, weight[:, None])[1][0]
    # A narrow signal around DC has all its power on a few subcarriers, and so a larger mean.
    if np.abs(grid.frequencies).min() < 1.5 / grid.fft_size:
        variance *= grid.fft_size / len(grid.used)
    obvious = len(received) * np.mean(np.abs(mean) ** 2 / variance) > _OBVIOUS
    power = energies(centred)[1][0] / len(received)
    return mean * obvious, power + np.abs(mean) ** 2 * (not obvious)


def offset_from_pilots(
    taps: np.ndarray, times: np.ndarray, prior: tuple[float, float], fft_size: int
) -> tuple[float, float]:
    """One user's most probable offset and its variance.

    Row s of `taps` holds what the pilots at `times[s]` say of the user's channel, scaled so that
    the squared norm of the rows' sum, once they are turned back, is the log-likelihood.
    """
    mean, variance = prior
    if len(times) < 2:
        return prior
    products, times = taps.conj() @ taps.T, times - times.mean()
    reach = _MOST_APART / fft_size
    offsets = np.linspace(-reach, reach, 2 * int(48 * reach * np.ptp(times)) + 33)
    for zoom in range(3):
        turned = np.exp(-2j * np.pi * np.outer(offsets, times))
        score = np.sum((turned.conj() @ products) * turned, axis=1).real
        if not zoom:
            score *= min(1, _MOST_EVIDENCE / (np.ptp(score) + 1e-30))
        score -= (offsets - mean) ** 2 / (2 * variance)
        best, step = offsets[np.argmax(score)], offsets[1] - offsets[0]
        offsets = best + np.linspace(-step, step, 17)
    turned = np.exp(-2j * np.pi * best * times)
    gaps = 2 * np.pi * np.subtract.outer(times, times)
    information = max((turned.conj() @ (products * gaps**2) @ turned).real, 0)
    return float(best), 1 / (information + 1 / variance)
