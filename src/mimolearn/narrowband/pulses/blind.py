"""Separating the users from their data alone, for pilots that cannot tell an echo from a user.

QAM has a negative kurtosis, and any mixture of symbols is nearer to Gaussian. So each user's filter
is a fixed point of complex FastICA, reached from a guess.
"""

import numpy as np

from ...modulation import Constellation
from .equaliser import Estimates
from .principal import principal
from .windows import Window

_TAPS = 6  # symbols on each side, of a filter in time
_PATHS_A_USER = 4  # the most directions in space that are kept for each
_ROWS_A_WEIGHT = 6  # at least; a filter's own error is about half the inverse of this
_ABOVE_NOISE = 2  # a direction in space is kept if it has so many times the noise's power
_WEAKEST = 1e-3  # of the weakest direction's energy: a filter in time ignores weaker mixtures
_ROUNDS, _FREE_ROUNDS = 40, 8
_SAME_USER = 0.3  # the share of a found user's delayed symbols that marks a direction as its own


def separated_blindly(
    window: Window, guesses: np.ndarray, usable: np.ndarray, noise_var: float, joint: bool
) -> np.ndarray | None:
    """(B, K) streams of unit power, in any order and a few symbols early or late.

    Filters work in space and then in time, or with `joint`, in both at once. That has more weights
    to learn, but needs no spare antennas. The result is None if the samples hold too few users.
    """
    samples = window.matched(window.spectrum)
    energies, directions = principal(samples[usable])
    count = np.sum(energies > _ABOVE_NOISE * usable.sum() * noise_var)
    count = np.clip(count, 1, _PATHS_A_USER * guesses.shape[1])
    scales = np.sqrt(usable.sum() / energies[:count])
    beams = window.spectrum @ (directions[:count].conj().T * scales)
    if joint:
        features = _over_time(window, beams / scales * scales[-1], usable)
        weights = _one_by_one(features, guesses, usable)
        return None if weights is None else features @ weights
    weights = _one_by_one(window.matched(beams), guesses, usable)
    if weights is None:
        return None
    streams = []
    for spectrum in (beams @ weights).T[:, :, None]:
        features = _over_time(window, spectrum, usable)
        guess = window.matched(spectrum)[usable, 0]
        streams.append(features @ _fixed_point(features[usable], guess, _ROUNDS))
    return np.column_stack(streams)


def unbiased(streams: np.ndarray, usable: np.ndarray, qam: Constellation) -> Estimates:
    """Noise shrinks a stream's kurtosis by the square of the signal's share."""
    kurtosis = np.mean(np.abs(streams[usable]) ** 4, axis=0) - 2
    share = np.sqrt((kurtosis / (np.mean(np.abs(qam.points) ** 4) - 2)).clip(0.01, 0.98))
    return Estimates(streams / np.sqrt(share), 1 / share - 1)


def _over_time(window: Window, spectra: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(B, D) uncorrelated mixtures, of unit power, of those signals at nearby times."""
    rows, aliases = int(usable.sum()), window.aliases
    phases = np.hstack([window.matched(spectra, phase / aliases) for phase in range(aliases)])
    stacked = np.hstack([np.roll(phases, tap, axis=0) for tap in range(-_TAPS, _TAPS + 1)])
    energies, directions = principal(stacked[usable])
    kept = min(np.sum(energies > _WEAKEST * rows), rows // _ROWS_A_WEIGHT)
    return stacked @ (directions[:kept].conj().T * np.sqrt(rows / energies[:kept]))


def _one_by_one(features: np.ndarray, guesses: np.ndarray, usable: np.ndarray) -> np.ndarray | None:
    """(D, K) weights. Each is sought where the users before it are absent, at any delay."""
    data, found = features[usable], []
    free = np.eye(data.shape[1], dtype=complex)
    for guess in guesses[usable].T:
        if not free.shape[1]:
            return None
        weights = free @ _fixed_point(data @ free, guess, _ROUNDS)
        # Without the constraint, it sheds the errors of the users before it.
        found.append(_fixed_point(data, data @ weights, _FREE_ROUNDS))
        stream, delays = features @ found[-1], range(-2 * _TAPS, 2 * _TAPS + 1)
        delayed = np.column_stack([np.roll(stream, delay) for delay in delays])[usable]
        taken, shares, _ = np.linalg.svd((data @ free).conj().T @ delayed / len(data))
        free = free @ taken[:, np.sum(shares**2 > _SAME_USER) :]
    return np.column_stack(found)


def _fixed_point(data: np.ndarray, guess: np.ndarray, rounds: int) -> np.ndarray:
    adjoint = data.conj().T / len(data)
    weights = adjoint @ guess
    for _ in range(rounds):
        stream = data @ weights / (np.linalg.norm(weights) + 1e-300)
        # FastICA has 2 here. A shorter step does not overshoot on few rows.
        weights = adjoint @ (stream * (3 - np.abs(stream) ** 2))
    return weights / (np.linalg.norm(weights) + 1e-300)
