"""Separating the streams on each resource element, given Gaussian priors on them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._checks import parts
from .symbols import Estimates

# Of what the antennas alone would leave. A smaller prior variance would lose the extrinsic one in
# rounding, and changes nothing else.
_LEAST_PRIOR = 1e-7
_UNSEEN_VAR = 1e9


class Detail(IntEnum):
    """How much of `Streams` is wanted. Each level adds to the one before."""

    ESTIMATES = 0
    NOISE = 1  # the covariance, the residual and what the mean absorbed of the noise


class Streams(NamedTuple):
    """The posterior of M streams, users first and then interferers."""

    mean: np.ndarray  # (U, S, M), with the users' rotation
    extrinsic: Estimates  # what the antennas and the other streams say of the users, without it
    misfit: np.ndarray  # (S, U), the squared Mahalanobis distance from the prior; N on average
    spread: np.ndarray  # (U, S), the trace of the covariance
    covariance: np.ndarray  # (U, M, M), summed over symbols with their weights
    residual: np.ndarray  # (U, S, N), of the antennas' signal about the posterior mean
    absorbed: np.ndarray  # (S, N), the share of the noise that the mean took up, summed over U
    absorbed_by_subcarrier: np.ndarray  # (U,), the same summed over S and N
    weight: np.ndarray  # (U, S), as given
    rotation: np.ndarray  # as given


def equalize(
    received: np.ndarray,
    channel: tuple[np.ndarray, np.ndarray],
    noise_var: np.ndarray,
    subcarrier_scale: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    rotation: np.ndarray,
    weight: np.ndarray,
    detail: Detail,
) -> Streams:
    """LMMSE for received[f, s] = H[f, s] @ streams[f, s] + noise.

    `channel` is (U, M, B, N) modes and their real (S, M, B) shapes in time: column m of H[f, s] is
    ``shapes[s, m] @ modes[f, m]``. The noise has ``noise_var[s, n] * subcarrier_scale[f]``. The
    first K streams have the (K, S, U) mean and variance of `prior`, times `rotation`; the rest have
    unit power. `weight`, of shape (U, S), is 0 where an element counts in no sum. Symbols in which
    none counts are passed over.
    """
    modes, shapes = np.ascontiguousarray(channel[0], received.dtype), channel[1]
    subcarriers, size, _, antennas = modes.shape
    shape, symbols = prior[0].shape, np.flatnonzero(weight.any(axis=0))
    levels = noise_var.mean(axis=1)
    precision = (levels[:, None] / noise_var).astype(received.real.dtype)
    settings = np.hstack([shapes.reshape(len(shapes), -1), precision])[symbols]
    alike = np.abs(settings[1:] - settings[:-1]) <= 4 * np.finfo(precision.dtype).eps * np.abs(
        settings[1:]
    )
    repeats = np.append(False, alike.all(axis=1))
    blank = np.empty if len(symbols) == len(shapes) else np.zeros
    mean, extrinsic = blank((*weight.shape, size), complex), blank(shape, complex)
    variance, misfit, spread = np.full(shape, _UNSEEN_VAR), blank(shape[1:]), blank(weight.shape)
    explained = subcarriers * (detail >= Detail.NOISE)
    covariance = np.zeros((explained, size, size), complex)
    residual = blank((explained, *received.shape[1:]), received.dtype)
    absorbed = np.zeros((len(shapes) * (detail >= Detail.NOISE), 2 * antennas))
    by_subcarrier = np.zeros(subcarriers)
    _kernels.ofdm.equalize(
        parts(np.ascontiguousarray(received)), parts(modes), np.ascontiguousarray(shapes),
        precision.repeat(2, axis=1), np.outer(subcarrier_scale, levels),
        symbols, repeats.view(np.uint8), prior[0], np.broadcast_to(prior[1], shape),
        np.broadcast_to(rotation, shape), np.ascontiguousarray(weight), _LEAST_PRIOR,
        mean, extrinsic, variance, misfit, spread, covariance, parts(residual), absorbed,
        by_subcarrier,
    )  # fmt: skip
    return Streams(
        mean, Estimates(extrinsic, variance), misfit, spread, covariance, residual,
        absorbed[:, ::2] + absorbed[:, 1::2], by_subcarrier, weight, rotation,
    )  # fmt: skip
