"""Whether estimates fit the model that made them, and why decisions cannot be trusted."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._checks import joined, parts
from .evidence import Alphabets, Evidence

_WINDOW = 256  # rows that are judged together
# Squared errors, in squared distances between points. Estimates that fall anywhere give 1/6 or
# more, and noise that causes one error in a thousand gives about 0.045.
_RANDOM_ERROR, _HARMFUL_ERROR, _HARMLESS_ERROR = 0.14, 0.05, 0.018
_NOISE_MARGIN = 1.3  # by which a variance from pilots may well be too small
_DEVIATIONS = 4.5  # of a window's mean, which chance passes once in 100,000 times
_MODEL_ROWS = 64  # pilots leave an error in the gain too: about that of a mean of so many rows
_OUTLIER_VARIANCES = 25  # Gaussian noise gives such a squared error once in 10^10 times
# Measured: where users collide, cancelling wrong decisions adds up to half to the error's variance.
_WRONG_CANCELLING = 1.5
_PROBES = 1024


class Loss(IntEnum):
    """Why a decision is marked as lost. An array of these holds 0 where it is not."""

    NOISE = 1  # too much of it to tell whether lock holds
    MISFIT = 2
    SILENCE = 3
    SLIP = 4
    PILOTS = 5  # later ones contradict the decisions
    ALIAS = 6  # the pilots fit another start or carrier offset as well
    ABSENT = 7  # the user's pilots were not heard


class Verdict(NamedTuple):
    suspect: bool  # whether anything at all contradicts the model
    lost: np.ndarray  # (T, K) of `Loss`


def judged(
    z: np.ndarray,
    indices: np.ndarray,
    alphabets: Alphabets,
    spacing: np.ndarray,
    variance: np.ndarray,
    enhancement: np.ndarray | float = 1.0,
) -> Verdict:
    """Test (T, K) estimates, window by window, against points with noise of this (K,) variance.

    A detector that cancels the other users has heavier tails, up to a linear detector's noise
    `enhancement`.
    """
    rows, users = z.shape
    edges = np.linspace(0, rows, -(-rows // _WINDOW) + 1).astype(np.int64)
    counts, squared = np.diff(edges)[:, None], spacing**2
    error, gain, largest = _errors(z, indices, alphabets, edges)
    lost = np.zeros(error.shape, np.uint8)
    variance = variance + alphabets.spread.mean(axis=1)
    outliers = largest > np.maximum(_OUTLIER_VARIANCES * enhancement * variance, squared / 4)
    suspect = error > _HARMLESS_ERROR * squared
    if suspect.any():
        gain_var = _DEVIATIONS**2 * variance / 2 * (1 / counts + 1 / _MODEL_ROWS)
        turned = gain.imag**2 > np.maximum(gain_var, _HARMLESS_ERROR * squared / 8)
        margin = 1 + _DEVIATIONS / np.sqrt(counts)
        allowed = _NOISE_MARGIN * np.minimum(enhancement, _WRONG_CANCELLING)
        expected = _expected_error(alphabets, allowed * variance, squared)
        suspect &= turned | (error > margin * expected)
        lost[error > _RANDOM_ERROR * squared * (1 + 2 / np.sqrt(counts))] = Loss.NOISE
        lost[suspect & (error > _HARMFUL_ERROR * squared)] = Loss.MISFIT
    if lost.any():
        power = np.add.reduceat(np.abs(z) ** 2, edges[:-1]) / counts
        lost[(lost > 0) & (power < variance + 0.1)] = Loss.SILENCE
    marks = lost.repeat(counts[:, 0], axis=0) if lost.any() else np.zeros((rows, users), np.uint8)
    return Verdict(bool(suspect.any() or outliers.any()), marks)


def _errors(
    z: np.ndarray, indices: np.ndarray, alphabets: Alphabets, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By window and user: the mean squared error, the gain's error, and the largest square."""
    sums = np.zeros((len(edges) - 1, z.shape[1], 4))
    _kernels.common.decision_errors(parts(z), parts(alphabets.points), indices, edges, sums)
    counts = np.diff(edges)[:, None]
    return sums[..., 0] / counts, (sums[..., 1] + 1j * sums[..., 2]) / counts, sums[..., 3]


def _expected_error(alphabets: Alphabets, variance: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """About the nearest point. It is less than the noise's variance where decisions err."""
    if np.all(variance < _HARMFUL_ERROR * squared):
        return variance
    sent = np.tile(alphabets.points.T, (_PROBES // alphabets.points.shape[1], 1))
    z = np.ascontiguousarray(sent + _probes() * np.sqrt(variance))
    indices = Evidence(parts(z), np.ones((1, 2 * z.shape[1]))).indices(alphabets)
    return _errors(z, indices, alphabets, np.array([0, _PROBES]))[0]


@cache
def _probes() -> np.ndarray:
    noise = joined(np.random.default_rng(0).normal(size=(_PROBES, 2)))
    return noise / np.sqrt(np.mean(np.abs(noise) ** 2))
