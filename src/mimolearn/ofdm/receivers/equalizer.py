"""Separating the streams on each resource element, given Gaussian priors on them."""

from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._checks import parts

_BLOCK_VALUES = 2**16  # of the channels' outer products: a block of subcarriers stays in cache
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
    absorbed: np.ndarray  # (S, N), the share of the noise that the mean took up, summed over U
    absorbed_by_subcarrier: np.ndarray  # (U,), the same summed over S and N
    weight: np.ndarray  # (U, S), as given


def equalize(
    received: np.ndarray,
    channel: np.ndarray,
    noise_var: np.ndarray,
    subcarrier_scale: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    weight: np.ndarray,
) -> Streams:
    """LMMSE for received[f, s] = channel[f] @ streams[f, s] + noise.

    The noise has variance ``noise_var[s, n] * subcarrier_scale[f]``. `prior` is the streams' mean
    and variance. `weight`, of shape (U, S), is 0 where an element counts in no sum.
    """
    (subcarriers, antennas, size), symbols = channel.shape, len(noise_var)
    precision = 1 / noise_var
    step, variance = np.empty_like(prior[0]), np.empty_like(prior[1])
    covariance = np.empty((subcarriers, size, size), complex)
    absorbed, by_subcarrier = np.zeros((symbols, antennas)), np.empty(subcarriers)
    scaled = channel / subcarrier_scale[:, None, None]
    residual = received - prior[0] @ channel.transpose(0, 2, 1)
    matched = (residual * precision) @ scaled.conj()
    alone = precision @ (channel * scaled.conj()).real + 1e-12
    prior_var = np.maximum(prior[1], _LEAST_PRIOR / np.maximum(alone, 1))
    block = max(_BLOCK_VALUES // (max(antennas, symbols) * size**2), 1)
    for first in range(0, subcarriers, block):
        rows = slice(first, first + block)
        outer = scaled[rows, :, :, None].conj() * channel[rows, :, None, :]
        outer = parts(np.ascontiguousarray(outer).reshape(-1, antennas, size**2))
        system = precision @ outer
        _kernels.ofdm.solve_streams(
            system.reshape(-1, 2 * size**2),
            prior_var[rows].reshape(-1, size),
            parts(matched[rows]).reshape(-1, 2 * size),
            parts(step[rows]).reshape(-1, 2 * size),
            variance[rows].reshape(-1, size),
        )
        covariance[rows] = (weight[rows, None] @ system).view(complex).reshape(-1, size, size)
        share = (system @ outer.transpose(0, 2, 1)) * precision * (weight[rows, :, None] > 0)
        absorbed += share.sum(axis=0)
        by_subcarrier[rows] = share.sum(axis=(1, 2))
    extrinsic_var = 1 / np.maximum(1 / variance - 1 / prior_var, 1e-9)
    after = residual - step @ channel.transpose(0, 2, 1)
    return Streams(
        prior[0] + step,
        covariance,
        prior[0] + step * (extrinsic_var / variance),
        extrinsic_var,
        after,
        np.vecdot(after * precision, residual).real / subcarrier_scale[:, None],
        absorbed,
        by_subcarrier,
        weight,
    )
