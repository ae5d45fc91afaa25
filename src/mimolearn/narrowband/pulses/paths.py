"""Each user's direct path and echoes, fitted to symbols that are known or nearly so."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ...inference.noise import Noise, noise_in
from .principal import principal
from .windows import Window

EARLIEST, LATEST = -4, 8  # delays that are searched, in symbols from a user's direct path
_STEP = 0.25  # between those delays where the capture is oversampled
FALSE_ALARM = 1e-3  # the chance that a search takes noise for an echo
_LEAST_NEW = 0.02  # of a candidate's energy that the chosen paths must leave unexplained
_TIE = 0.98  # of the best fit: among such candidates, the nearest is taken
_MOST_DIRECTIONS = 48  # of the residual that are tested; echoes that matter are among them
_ROWS_A_PATH = 4  # at least, so that the fit does not absorb the noise
_LEAST_STEP = 0.15  # towards each window's own fit: a still channel is averaged over a dozen
_INERTIA = 0.02  # of a window's rows: holds still what periodic pilots do not show
_LEAST_NOISE = 1e-7  # of the signal's power, so that noiseless captures stay well conditioned


class Sent(NamedTuple):
    """What is believed of the symbols in a window, with their carrier phases."""

    means: np.ndarray  # (B, K)
    variances: np.ndarray  # (K,)
    usable: np.ndarray  # (B,) bool: the rows to learn from


class Paths(NamedTuple):
    """L paths of K users. The first K are the direct ones, in the users' order."""

    owners: np.ndarray  # (L,) users
    delays: np.ndarray  # (L,) in symbols, after the owner's timing
    gains: np.ndarray  # (L, N)
    noise: Noise

    @property
    def users(self) -> int:
        return int(self.owners.max()) + 1

    @property
    def echoes(self) -> int:
        return len(self.owners) - self.users

    @property
    def membership(self) -> np.ndarray:
        """(L, K), 1 where a path is a user's."""
        return np.eye(self.users)[self.owners]

    def reordered(self, order: np.ndarray) -> "Paths":
        """The same paths, with user `order[k]` as user k."""
        rows = np.append(order, np.arange(len(order), len(self.owners)))
        owners = np.argsort(order)[self.owners[rows]]
        return Paths(owners, self.delays[rows], self.gains[rows], self.noise)

    def pulses(self, window: Window, lags: np.ndarray) -> np.ndarray:
        """(F, L) spectra of the paths' pulses, given each user's timing."""
        return window.delayed(lags[self.owners] - window.lag + self.delays)

    def flat(self, window: Window) -> np.ndarray:
        """(K, N) responses to each user's symbol at that symbol's own time."""
        peaks = window.response @ window.delayed(self.delays) / window.size
        return (self.membership.T * peaks) @ self.gains

    def echo_shares(self, window: Window) -> np.ndarray:
        """(K,) the energy that the flat channel leaves out, over its own."""
        pulses, flat = window.delayed(self.delays), self.flat(window)
        products = (pulses.conj().T @ pulses / window.size) * (self.gains.conj() @ self.gains.T)
        energies = np.diag(self.membership.T @ products.real @ self.membership)
        return energies / (np.vecdot(flat, flat).real + 1e-300) - 1


def in_time(window: Window, spectrum: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The samples that a spectrum holds in the usable rows, scaled to keep their energy."""
    return fft.ifft(spectrum, axis=0)[usable.repeat(window.aliases)] * np.sqrt(window.aliases)


def signals(window: Window, sent: Sent, owners: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """(F, L) spectra of the owners' symbols, if they arrived with those lags."""
    symbols = window.unfolded(window.transform(sent.means))
    return window.delayed(lags - window.lag) * symbols[:, owners]


def searched(window: Window, lags: np.ndarray, sent: Sent) -> Paths:
    """The direct paths, and the echoes that the samples prove, by orthogonal least squares."""
    users, step = len(lags), 1 if window.aliases == 1 else _STEP
    echoes = np.arange(EARLIEST, LATEST + step, step)
    echoes = echoes[np.argsort(np.abs(echoes - step / 4))]  # the direct paths come first
    owners, delays = np.tile(np.arange(users), len(echoes)), echoes.repeat(users)
    columns = in_time(window, signals(window, sent, owners, lags[owners] + delays), sent.usable)
    samples = in_time(window, window.spectrum, sent.usable)
    chosen = _proven(columns, samples, users, int(sent.usable.sum()))
    return _fitted(window, lags, sent, owners[chosen], delays[chosen], None)


def followed(paths: Paths, window: Window, lags: np.ndarray, sent: Sent) -> Paths:
    """The same paths, with gains and noise moved towards what this window shows."""
    if sent.usable.sum() < max(_ROWS_A_PATH * len(paths.owners), window.size // 8):
        return paths
    return _fitted(window, lags, sent, paths.owners, paths.delays, paths.gains)


def _proven(columns: np.ndarray, samples: np.ndarray, users: int, rows: int) -> list[int]:
    """The first `users` columns, then one by one those that explain more than chance would.

    Whatever the noise's covariance, the share of an unrelated column that lies in the span of r
    directions of the residual has a beta distribution. Each column is tested against the strongest
    directions, and against its own user's alone, where late sampling shows.
    """
    energies = np.vecdot(columns.T, columns.T).real
    basis, triangle = np.linalg.qr(columns[:, :users])
    separation = np.linalg.pinv(np.linalg.pinv(triangle) @ basis.conj().T @ samples)
    columns, samples = (each - basis @ (basis.conj().T @ each) for each in (columns, samples))
    sizes, directions = principal(samples)
    rank = min(int(np.sum(sizes > 1e-12 * sizes[0])), (rows - users) // 3, _MOST_DIRECTIONS)
    chosen, everyone = list(range(users)), np.arange(len(energies))
    if rank < 1:
        return chosen
    samples = samples @ np.hstack([directions[:rank].conj().T / np.sqrt(sizes[:rank]), separation])
    cross, gram = samples.conj().T @ columns, samples.conj().T @ samples
    left, own = np.vecdot(columns.T, columns.T).real, rank + everyone % users
    found, ranks = np.empty((len(columns), 0), complex), np.array([rank, 1])
    while len(chosen) < users + (rows - users) / _ROWS_A_PATH:
        solved = np.linalg.solve(gram[:rank, :rank] + 1e-9 * np.eye(rank), cross[:rank])
        alone = np.abs(cross[own, everyone]) ** 2 / (gram[own, own].real + 1e-300)
        shares = np.stack([np.vecdot(cross[:rank].T, solved.T).real, alone])
        shares /= np.where(left > _LEAST_NEW * energies, left, np.inf)
        tops = shares.max(axis=1).clip(0, 1)
        proven = special.betainc(rows - len(chosen) - ranks, ranks, 1 - tops) * shares.size
        if proven.min() > FALSE_ALARM:
            break
        test = int(proven[0] > FALSE_ALARM)
        best = int(np.argmax(shares[test] >= _TIE * tops[test]))
        unit = (columns[:, best] - found @ (found.conj().T @ columns[:, best])) / left[best] ** 0.5
        overlap, gain = unit.conj() @ columns, cross[:, best] / left[best] ** 0.5
        cross, gram = cross - np.outer(gain, overlap), gram - np.outer(gain, gain.conj())
        left, found = left - np.abs(overlap) ** 2, np.column_stack([found, unit])
        chosen.append(best)
    return chosen


def _fitted(
    window: Window,
    lags: np.ndarray,
    sent: Sent,
    owners: np.ndarray,
    delays: np.ndarray,
    before: np.ndarray | None,
) -> Paths:
    """One step of expectation-maximisation for the gains and the noise."""
    rows, spectra = int(sent.usable.sum()), signals(window, sent, owners, lags[owners] + delays)
    columns = in_time(window, spectra, sent.usable)
    samples = in_time(window, window.spectrum, sent.usable)
    pulses = window.delayed(delays)
    # What the symbols' uncertainty adds to the columns' expected products.
    doubt = (owners[:, None] == owners) * (pulses.conj().T @ pulses)
    doubt *= sent.variances[owners] * rows / window.size
    ridge = (1e-6 if before is None else _INERTIA) * rows * np.eye(len(owners))
    inverse = np.linalg.inv(columns.conj().T @ columns + doubt + ridge)
    if before is None:
        gains = inverse @ (columns.conj().T @ samples)
    else:
        misfit = samples - columns @ before
        change = inverse @ (columns.conj().T @ misfit - doubt @ before)
        # James-Stein: a path moves in full only if noise could not have moved it as far.
        chance = inverse.diagonal().real * np.sum(np.abs(misfit - columns @ change) ** 2) / rows
        steps = np.maximum(1 - chance / (np.vecdot(change, change).real + 1e-300), _LEAST_STEP)
        gains = before + (steps * np.any(sent.means[sent.usable], axis=0)[owners])[:, None] * change
    residual = window.matched(window.spectrum - spectra @ gains)[sent.usable]
    unsure = gains[: len(lags)] * np.sqrt(sent.variances * rows)[:, None]
    least = _LEAST_NOISE * np.mean(np.abs(gains[: len(lags)]) ** 2) + 1e-300
    noise = noise_in(np.concatenate([residual, unsure]), max(rows - len(owners), 1))
    return Paths(owners, delays, gains, noise._replace(variance=noise.variance + least))
