"""Interference as a few extra streams, whose channels hold still across a band of subcarriers."""

from collections import defaultdict
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..rows import covariance_of

_MOST_INTERFERERS = 8
_LEAST_ELEMENTS = 16  # in a band: fewer say too little about a direction
# A band's interferer costs this many nats for each antenna: Akaike's 1 for a complex number, and
# as much again for having been picked as the strongest direction.
_COST = 2.0
_ROUNDING = 1e-7  # of the mean eigenvalue: smaller ones may be made by single precision


def find_interferers(rows: np.ndarray, counts: np.ndarray, users: int) -> np.ndarray:
    """The (U, N, J) channels of unit-power interferers, in units where the noise is about white.

    The products of each subcarrier's `rows`, of shape (U, any, N), add up to the posterior
    covariance of what the users do not explain on its `counts` elements. One band, or four times as
    many again and again, is chosen by penalised likelihood.
    """
    subcarriers, _, antennas = rows.shape
    # Each interferer takes a direction that the users leave free.
    most = min(_MOST_INTERFERERS, antennas // 2, antennas - users)
    if most < 1:
        return np.zeros((subcarriers, antennas, 0), complex)
    position, bands = np.append(0, np.cumsum(counts)), 1
    while position[-1] >= 4 * bands * _LEAST_ELEMENTS and 16 * bands <= subcarriers:
        bands *= 4
    inner = np.searchsorted(position[1:], position[-1] * np.arange(1, bands) / bands) + 1
    edges = np.concatenate([[0], inner, [subcarriers]])
    found: dict[int, list[_Band]] = defaultdict(list)

    def search(first: int, width: int) -> np.ndarray:
        """Try a run of the narrowest bands, and its quarters. Gives its rows' products."""
        start, stop = edges[first], edges[first + width]
        if width == 1:
            sums = covariance_of(rows[start:stop].reshape(-1, antennas))
        else:
            sums = reduce(np.add, (search(first + n * width // 4, width // 4) for n in range(4)))
        if stop > start:
            count = max(position[stop] - position[start], 1)
            found[width].append(_Band(slice(start, stop), *_directions(sums / count, count, most)))
        return sums

    search(0, bands)
    best = max((found[width] for width in sorted(found, reverse=True)), key=_score)
    channels = np.zeros((subcarriers, antennas, max(b.directions.shape[1] for b in best)), complex)
    for band in best:
        channels[band.subcarriers, :, : band.directions.shape[1]] = band.directions
    return channels


class _Band(NamedTuple):
    subcarriers: slice
    score: float
    directions: np.ndarray


def _score(bands: list[_Band]) -> float:
    return sum(band.score for band in bands)


def _directions(covariance: np.ndarray, count: int, most: int) -> tuple[float, np.ndarray]:
    """Probabilistic principal components of one band, and their penalised log-likelihood."""
    antennas = len(covariance)
    # Noise alone spreads the eigenvalues up to Marchenko and Pastur's edge.
    edge = 1.2 * (1 + np.sqrt(antennas / count)) ** 2
    level = max(covariance.trace().real / antennas, 1e-12)
    # Cholesky's method is the quickest to say that no eigenvalue passes the edge.
    margin = (
        np.diag(np.full(antennas, edge * level * antennas / (antennas - 1 + edge))) - covariance
    )
    if not linalg.lapack.zpotrf(margin.T, overwrite_a=1, clean=0)[1]:
        return -count * antennas * np.log(level) - _COST, np.zeros((antennas, 0))
    ranks = np.arange(min(most, count // 4) + 1)
    values, vectors = linalg.eigh(covariance, subset_by_index=(antennas - len(ranks), antennas - 1))
    values, vectors = np.maximum(values[::-1], 1e-12), vectors[:, ::-1]
    left = antennas * level - np.append(0, np.cumsum(values))[ranks]
    rest = np.maximum(left / (antennas - ranks), 1e-12 + _ROUNDING * level)
    log_determinant = np.append(0, np.cumsum(np.log(values)))[ranks]
    log_determinant += (antennas - ranks) * np.log(rest)
    real = np.append(True, values[ranks[:-1]] > edge * rest[1:])
    scores = np.where(real, -count * log_determinant - _COST * (antennas * ranks + 1), -np.inf)
    rank = int(np.argmax(scores))
    return scores[rank], vectors[:, :rank] * np.sqrt(values[:rank] - rest[rank])
