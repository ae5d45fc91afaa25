"""Limits on EP's LLRs behind coarse converters, where a symbol's posterior is far from Gaussian."""

from functools import cache

import numpy as np

from .. import _kernels
from .._checks import parts
from ..modulation import constellation_of
from .evidence import LEAST_LLR
from .model import Model
from .quantized_propagation import QuantizedEP

# Tuned. EP's LLRs hold up to the knee. Past it, its errors grow rarer only as a power of the LLR.
_KNEE, _TAIL_POWER = 4.0, 3.0
_SCALE_STEP = 1.25  # between the factors that are tried; 64-QAM's closest are 7 / 5
_MOST_FLIPS = 12  # a rival that would change more readings' signs than this is ruled out
LEARNED_CHANNEL_ERROR = 0.02  # of the signal's power: about what 1-bit pilots leave
_ROWS_AT_ONCE = 1024


def limited_llr(
    llr: np.ndarray,
    indices: np.ndarray,
    received: np.ndarray,
    detector: QuantizedEP,
    gains: np.ndarray | None = None,
    channel_error: float = LEARNED_CHANNEL_ERROR,
) -> np.ndarray:
    """The (T, K, bits) `llr` of these decisions, no larger than EP can vouch for.

    (T, K) `gains` multiply the users' channels row by row. Noise up to the share `channel_error` of
    the signal's power is taken for the channel's error, which grows with the symbols and so shows
    nothing of their scale.
    """
    size = np.abs(llr)
    if detector.cells.signs_only:
        gains = np.ones(indices.shape) if gains is None else gains
        for first in range(0, len(llr), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            block = size[rows], indices[rows], received[rows], gains[rows]
            _limit_by_rivals(*block, detector.model, channel_error)
    tail = _TAIL_POWER * np.log1p(np.maximum(size - _KNEE, 0) / _TAIL_POWER)
    return np.copysign(np.minimum(size, _KNEE) + tail, llr)


@cache
def _scaled_points(order: int) -> list[np.ndarray]:
    """Each point's nearest index once it is scaled, by rising factors that make a difference."""
    constellation = constellation_of(order)
    amplitudes = np.abs(constellation.points)
    steps = round(np.log(amplitudes.max() / amplitudes.min()) / np.log(_SCALE_STEP))
    factors = _SCALE_STEP ** np.arange(-steps, steps + 1)
    tables = (constellation.nearest(factor * constellation.points) for factor in factors)
    return [np.array(table) for table in dict.fromkeys(map(tuple, tables))]


def _limit_by_rivals(
    size: np.ndarray,
    indices: np.ndarray,
    received: np.ndarray,
    gains: np.ndarray,
    model: Model,
    channel_error: float,
) -> None:
    """Signs hardly change if all users' symbols are scaled alike, and EP finds only one scale.

    So each scaled rival that lies along a row's decision gets its exact likelihood. The bits in
    which the two differ are then no surer than the ratio of their likelihoods, and the others
    only somewhat surer, since a row with one rival has more that were not tried.
    """
    points, users = model.alphabets.points, np.arange(indices.shape[1])
    constellation = constellation_of(points.shape[1])
    gram = model.channel.T @ model.channel.conj()
    sent = points[users, indices] * gains
    weighted = sent @ gram
    # Inputs at an angle a to each other differ in a share a / pi of their signs.
    least_cosine = np.cos(np.pi * min(_MOST_FLIPS / (2 * len(model.channel)), 0.5))
    least_product = least_cosine * np.sqrt(np.vecdot(sent, weighted).real)
    user_power = np.abs(model.channel) ** 2
    share = np.minimum(channel_error * user_power.sum(axis=1) / model.noise.total, 1)
    growing = user_power.T * (share * model.noise.total / (user_power.sum(axis=1) + 1e-300))
    steady = (1 - share) * model.noise.total + 1e-300

    def log_likelihood(rows: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        signs, out = np.sign(parts(received[rows]), dtype=float), np.empty(np.count_nonzero(rows))
        mean = parts(symbols[rows] @ model.channel.T + model.offset)
        variance = steady + np.abs(symbols[rows]) ** 2 @ growing
        _kernels.common.sign_log_likelihoods(signs, mean, variance, out)
        return out

    own, earlier = np.full(len(sent), np.nan), indices
    for scaled in _scaled_points(constellation.order):
        rival = scaled[indices]
        other = points[users, rival] * gains
        along = np.vecdot(other, weighted).real > least_product * np.sqrt(
            np.vecdot(other, other @ gram).real
        )
        rows = along & (rival != indices).any(axis=1) & (rival != earlier).any(axis=1)
        earlier = rival
        if rows.any():
            unknown = rows & np.isnan(own)
            own[unknown] = log_likelihood(unknown, sent)
            most = np.maximum(own[rows] - log_likelihood(rows, other), LEAST_LLR)
            differs = constellation.bits(rival[rows] ^ indices[rows])
            size[rows] = np.minimum(size[rows], most[:, None, None] + _KNEE * (differs == 0))
