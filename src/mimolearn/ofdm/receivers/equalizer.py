"""Separating the streams on each resource element, given Gaussian priors on them."""

from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._checks import parts

_LANES = 8  # the kernel takes antennas in multiples of this
# Of what the antennas alone would leave. A smaller prior variance would lose the extrinsic one in
# rounding, and changes nothing else.
_LEAST_PRIOR = 1e-7


class Streams(NamedTuple):
    """The posterior of M streams, users first and then interferers."""

    mean: np.ndarray  # (U, S, M)
    covariance: np.ndarray  # (U, M, M), summed over symbols with their weights
    extrinsic: np.ndarray  # (U, S, M), unbiased: what the antennas and the other streams say
    extrinsic_var: np.ndarray  # (U, S, M)
    residual: np.ndarray  # (U, S, N), of the antennas' signal about the posterior mean
    misfit: np.ndarray  # (U, S), the squared Mahalanobis distance from the prior; N on average
    spread: np.ndarray  # (U, S), the trace of the covariance
    absorbed: np.ndarray  # (S, N), the share of the noise that the mean took up, summed over U
    absorbed_by_subcarrier: np.ndarray  # (U,), the same summed over S and N
    weight: np.ndarray  # (U, S), as given


def equalize(
    received: np.ndarray,
    channel: tuple[np.ndarray, np.ndarray],
    noise_var: np.ndarray,
    subcarrier_scale: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    weight: np.ndarray,
    measures_noise: bool = True,
) -> Streams:
    """LMMSE for received[f, s] = H[f, s] @ streams[f, s] + noise.

    `channel` is (U, M, B, N) modes and their real (S, M, B) shapes in time: column m of H[f, s] is
    ``shapes[s, m] @ modes[f, m]``. The noise has ``noise_var[s, n] * subcarrier_scale[f]``.
    `prior` is the streams' mean and variance. `weight`, of shape (U, S), is 0 where an element
    counts in no sum. `absorbed` is left empty unless the result `measures_noise`.
    """
    received, modes, shapes, mean, variance, weight = (
        np.ascontiguousarray(each) for each in (received, *channel, *prior, weight)
    )
    subcarriers, size, count, antennas = modes.shape
    width = -(-antennas // _LANES) * _LANES
    repeats = np.all(shapes[1:] == shapes[:-1], (1, 2)) & np.all(noise_var[1:] == noise_var[:-1], 1)
    found = Streams(
        np.empty_like(mean),
        np.zeros((subcarriers, size, size), complex),
        np.empty_like(mean),
        np.empty_like(variance),
        np.empty_like(received),
        np.empty(weight.shape),
        np.empty(weight.shape),
        np.zeros((len(noise_var) * measures_noise, antennas)),
        np.zeros(subcarriers),
        weight,
    )
    _kernels.ofdm.equalize(
        parts(received), parts(modes), shapes, 1 / noise_var, subcarrier_scale, parts(mean),
        variance, weight, np.append(False, repeats).view(np.uint8), _LEAST_PRIOR,
        np.zeros((size, count, 2, width)), np.zeros((2, size, 2, width)),
        np.zeros((4, 2 * width)), np.zeros((5, size, 2 * size)),
        *(each.view(float) for each in found[:-1]),
    )  # fmt: skip
    return found
