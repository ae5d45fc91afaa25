"""Interference as a few extra streams, whose channels hold still across a band of subcarriers."""

import numpy as np

_MOST_INTERFERERS = 8
_LEAST_ELEMENTS = 16  # in a band: fewer say too little about a direction
# A band's interferer costs this many nats for each antenna: Akaike's 1 for a complex number, and
# as much again for having been picked as the strongest direction.
_COST = 2.0


def find_interferers(
    residual: np.ndarray, uncertainty: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """The (U, N, J) channels of unit-power interferers, in units where the noise is about white.

    `residual` (U, S, N) is what the users do not explain, on the `counted` (U, S) elements, and
    ``uncertainty @ uncertainty'``, of shape (U, N, K), is its posterior covariance summed over
    symbols. One band, or four times as many again and again, is chosen by penalised likelihood.
    """
    subcarriers, _, antennas = residual.shape
    best, best_score = np.zeros((subcarriers, antennas, 0), complex), -np.inf
    # Each interferer takes a direction that the users leave free.
    most = min(_MOST_INTERFERERS, antennas // 2, antennas - uncertainty.shape[2])
    if most < 1:
        return best
    columns = np.concatenate([residual * counted[..., None], uncertainty.transpose(0, 2, 1)], 1)
    position = np.cumsum(counted.sum(axis=1))
    bands = 1
    while bands == 1 or (position[-1] >= bands * _LEAST_ELEMENTS and 4 * bands <= subcarriers):
        edges = np.searchsorted(position, position[-1] * np.arange(1, bands) / bands) + 1
        members = [each for each in np.split(np.arange(subcarriers), edges) if len(each)]
        found = [
            _strong_directions(
                columns[each].reshape(-1, antennas), max(counted[each].sum(), 1), most
            )
            for each in members
        ]
        if (score := sum(each[0] for each in found)) > best_score:
            best_score = score
            best = np.zeros((subcarriers, antennas, max(d.shape[1] for _, d in found)), complex)
            for each, (_, directions) in zip(members, found, strict=True):
                best[each, :, : directions.shape[1]] = directions
        bands *= 4
    return best


def _strong_directions(rows: np.ndarray, count: int, most: int) -> tuple[float, np.ndarray]:
    """Probabilistic principal components of one band, and their penalised log-likelihood."""
    antennas = rows.shape[1]
    covariance = rows.T @ rows.conj() / count
    values = np.maximum(np.linalg.eigvalsh(covariance)[::-1], 1e-12)
    ranks = np.arange(min(most, count // 4) + 1)
    rest = np.cumsum(values[::-1])[::-1][ranks] / (antennas - ranks)
    log_determinant = np.append(0, np.cumsum(np.log(values)))[ranks]
    log_determinant += (antennas - ranks) * np.log(rest)
    # Noise alone spreads the eigenvalues up to Marchenko and Pastur's edge.
    edge = 1.2 * (1 + np.sqrt(antennas / count)) ** 2
    real = np.append(True, values[ranks[:-1]] > edge * rest[1:])
    scores = np.where(real, -count * log_determinant - _COST * (antennas * ranks + 1), -np.inf)
    rank = int(np.argmax(scores))
    if not rank:
        return scores[0], np.zeros((antennas, 0))
    vectors = np.linalg.eigh(covariance)[1][:, ::-1]
    return scores[rank], vectors[:, :rank] * np.sqrt(values[:rank] - rest[rank])
