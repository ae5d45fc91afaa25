"""A scan's position as one Gaussian or, where two distant places fit it, as two."""

from typing import NamedTuple

import numpy as np

from .._checks import Doubles

LEAST_WEIGHT = 0.05  # of a mode worth keeping
# In the modes' standard deviations. Halves of a Gaussian are 2.7 apart, of an even spread 3.5.
LEAST_SEPARATION = 5.0


class Modes(NamedTuple):
    """For n scans; the likelier mode comes first, and an unused one has weight 0."""

    weights: Doubles  # (n, 2)
    means: Doubles  # (n, 2, d)
    covs: Doubles  # (n, 2, d, d)


class Cloud(NamedTuple):
    """Weighted points that stand for n scans' posteriors, each blurred by a variance."""

    points: Doubles  # (n, k, d)
    weights: Doubles  # (n, k), summing to 1
    blur: float


def scatter(points: Doubles, weights: Doubles) -> Doubles:
    """Covariances (n, d, d) of points (n, k, d) whose weights (n, k) sum to 1."""
    deviations = points - weights[:, None] @ points
    return (weights[..., None] * deviations).transpose(0, 2, 1) @ deviations


class Halves(NamedTuple):
    """Clouds cut in two across their longest axes, the heavier half first."""

    shares: Doubles  # (n, 2)
    centres: Doubles  # (n, 2, d)
    variance: Doubles  # (n, d, d): within a half

    @classmethod
    def of(cls, points: Doubles, weights: Doubles) -> "Halves":
        axis = np.linalg.eigh(scatter(points, weights))[1][..., -1]
        beyond = np.einsum("nkd,nd->nk", points - weights[:, None] @ points, axis) > 0
        heavier = beyond == ((weights * beyond).sum(axis=1, keepdims=True) > 0.5)
        parts = np.stack([weights * heavier, weights * ~heavier], axis=1)
        shares = parts.sum(axis=2)
        parts /= np.maximum(shares[..., None], 1e-300)
        within = [shares[:, [half], None] * scatter(points, parts[:, half]) for half in range(2)]
        return cls(shares, parts @ points, within[0] + within[1])

    def blur(self, truth: Doubles) -> float:
        """The variance of the truth about the nearer centre, where clouds are most split."""
        splits = self.shares.prod(axis=1) * (np.diff(self.centres, axis=1) ** 2).sum(axis=(1, 2))
        squares = ((self.centres - truth[:, None]) ** 2).mean(axis=2).min(axis=1)
        return float(splits @ squares / (splits.sum() + 1e-300))


def modes_of(means: Doubles, covs: Doubles, cloud: Cloud | None) -> Modes:
    """The estimates as they are, but for scans whose cloud falls into two distant clusters."""
    one = Modes(np.tile([1.0, 0.0], (len(means), 1)), *(np.stack([x, x], 1) for x in (means, covs)))
    if cloud is None:
        return one
    shares, centres, variance = Halves.of(cloud.points, cloud.weights)
    # The two share a covariance, or along a track the one that is narrower by chance would win.
    variance += cloud.blur * np.eye(means.shape[1])
    gaps = centres[:, 0] - centres[:, 1]
    along = np.einsum("ni,nij,nj->n", gaps, variance, gaps)
    split = ((gaps**2).sum(axis=1) ** 2 > LEAST_SEPARATION**2 * along) & (
        shares[:, 1] > LEAST_WEIGHT
    )
    for field, values in zip(one, (shares, centres, variance[:, None]), strict=True):
        field[split] = values[split]
    return one
