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


def modes_of(means: Doubles, covs: Doubles, cloud: Cloud | None) -> Modes:
    """The estimates as they are, but for scans whose cloud falls into two distant clusters."""
    one = Modes(np.tile([1.0, 0.0], (len(means), 1)), *(np.stack([x, x], 1) for x in (means, covs)))
    if cloud is None:
        return one
    points, weights, blur = cloud
    axis = np.linalg.eigh(scatter(points, weights))[1][..., -1]
    beyond = np.einsum("nkd,nd->nk", points - weights[:, None] @ points, axis) > 0
    heavier = beyond == ((weights * beyond).sum(axis=1, keepdims=True) > 0.5)
    halves = np.stack([weights * heavier, weights * ~heavier], axis=1)
    shares = halves.sum(axis=2)
    halves /= np.maximum(shares[..., None], 1e-300)
    centres = halves @ points
    spreads = np.stack([scatter(points, halves[:, half]) for half in range(2)], axis=1)
    # The two share a covariance, or along a track the one that is narrower by chance would win.
    spreads[:] = np.einsum("nh,nhij->nij", shares, spreads)[:, None] + blur * np.eye(len(axis.T))
    variance = np.einsum("ni,nij,nj->n", axis, spreads[:, 0], axis)
    distant = ((centres[:, 0] - centres[:, 1]) ** 2).sum(axis=1) > LEAST_SEPARATION**2 * variance
    split = distant & (shares[:, 1] > LEAST_WEIGHT)
    for field, values in zip(one, (shares, centres, spreads), strict=True):
        field[split] = values[split]
    return one
