"""The trend of a radio map: RSS that falls with the distance from a fitted source."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..._checks import Doubles
from ..base import Mask

KNOTS = 40
ROUNDS = 24
STRAIGHT_ROUNDS = 4  # the profile stays a line until the sources are roughly in place
GAIN_VAR = 0.2**2  # the prior variance of an antenna's gain about 1
# Levenberg-Marquardt damping: its start, and its factors after a good step and after a bad one.
FIRST_DAMPING, DAMPING_FALL, DAMPING_RISE = 1e-2, 0.3, 10
# Tuned penalties on the profile's bends: for each reading while it must stay straight, and later
# for each dB^2 of residual variance.
STRAIGHT_PENALTY, BEND_PENALTY = 100, 10


@dataclass(frozen=True, eq=False)
class Trend:
    """rss_m(x) = level_m + gain_m * profile(log |x - source_m|), with one profile for all m.

    The profile is piecewise linear, so no path-loss law is assumed.
    """

    sources: Doubles  # (M, d)
    levels: Doubles
    gains: Doubles
    knots: Doubles  # evenly spaced log distances
    profile: Doubles

    def __call__(self, positions: Doubles) -> Doubles:
        return self.levels + self.gains * self.shape(positions)[0]

    def shape(self, positions: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """The profile's values, and where among the knots, and the squared distances: (n, M)."""
        squares = np.maximum(
            cdist(positions, self.sources, "sqeuclidean"), np.exp(2 * self.knots[0])
        )
        along = (np.log(squares) / 2 - self.knots[0]) / (self.knots[1] - self.knots[0])
        left = np.minimum(along.astype(np.intp), KNOTS - 2)
        return self.profile[left] + np.diff(self.profile)[left] * (along - left), along, squares


def fit_trend(positions: Doubles, rss: Doubles, bounds: Mask, gap: float) -> Trend:
    """Alternate least squares for the profile with damped Gauss-Newton steps for each antenna.

    NaN in `rss` is ignored. Where `bounds` is set, the value is only an upper bound.
    """
    known = ~np.isnan(rss)
    exact = known & ~bounds
    values = np.where(known, rss, 0)
    # Each source starts among the three places that hear it best.
    strongest = np.argsort(np.where(exact, -values, np.inf), axis=0, kind="stable")[:3]
    sources = np.average(positions[strongest], axis=0, weights=[3, 2, 1])
    extent = np.linalg.norm(np.ptp(positions, axis=0))
    knots = np.linspace(np.log(gap / 4), np.log(1.2 * extent), KNOTS)
    levels = (values * exact).sum(axis=0) / exact.sum(axis=0)
    trend = Trend(sources, levels, np.ones(len(levels)), knots, np.zeros(KNOTS))
    weights = exact.astype(float)
    damping = np.full(len(levels), FIRST_DAMPING)
    for number in range(ROUNDS):
        trend = _refit_profile(trend, positions, values, weights, number < STRAIGHT_ROUNDS)
        shape, along, squares = trend.shape(positions)
        residuals = values - trend.levels - trend.gains * shape
        weights = (exact | (known & (residuals < 0))).astype(float)
        variance = (weights * residuals**2).sum() / weights.sum() + 1e-6
        stiffness = variance / GAIN_VAR
        slopes = np.diff(trend.profile)[np.minimum(along.astype(np.intp), KNOTS - 2)]
        slopes *= trend.gains * (along > 1e-9) / (squares * (knots[1] - knots[0]))
        moves = (trend.sources[:, None] - positions) * (gap * slopes.T[..., None])
        jacobian = np.dstack([np.ones(shape.T.shape), shape.T, moves])
        weighted = (jacobian * weights.T[..., None]).transpose(0, 2, 1)
        normal = weighted @ jacobian
        gradient = weighted @ residuals.T[..., None]
        normal[:, 1, 1] += stiffness
        gradient[:, 1, 0] += stiffness * (1 - trend.gains)
        normal += np.eye(normal.shape[1]) * (damping[:, None, None] * normal + 1e-3 * variance)
        step = np.linalg.solve(normal, gradient)[..., 0]
        misses = values - _stepped(trend, step, gap)(positions)
        after = ((exact | (known & (misses < 0))) * misses**2).sum(axis=0)
        after += stiffness * (trend.gains + step[:, 1] - 1) ** 2
        before = (weights * residuals**2).sum(axis=0) + stiffness * (trend.gains - 1) ** 2
        better = after < before
        trend = _stepped(trend, step * better[:, None], gap)
        damping *= np.where(better, DAMPING_FALL, DAMPING_RISE)
    return trend


def _stepped(trend: Trend, step: Doubles, gap: float) -> Trend:
    sources = trend.sources + gap * step[:, 2:]
    levels, gains = trend.levels + step[:, 0], trend.gains + step[:, 1]
    return Trend(sources, levels, gains, trend.knots, trend.profile)


def _refit_profile(
    trend: Trend, positions: Doubles, values: Doubles, weights: Doubles, straight: bool
) -> Trend:
    """Solve for the profile and the levels together, with a penalty on the profile's bends."""
    shape, along, _ = trend.shape(positions)
    left = np.minimum(along.astype(np.intp), KNOTS - 2)
    upper = trend.gains * (along - left)
    lower = trend.gains - upper
    cells = (left + KNOTS * np.arange(len(trend.levels))).ravel()

    def by_knot(terms: Doubles) -> Doubles:
        sums = np.bincount(cells, (weights * terms).ravel(), KNOTS * len(trend.levels))
        return np.asarray(sums, float).reshape(-1, KNOTS)

    def spread(low: Doubles, high: Doubles) -> Doubles:
        return by_knot(low) + np.roll(by_knot(high), 1, axis=1)

    counts = weights.sum(axis=0)
    means = (weights * values).sum(axis=0) / counts
    loads = spread(lower, upper)
    beside = np.diag(by_knot(lower * upper).sum(axis=0)[:-1], 1)
    normal = np.diag(spread(lower**2, upper**2).sum(axis=0)) + beside + beside.T
    normal -= loads.T @ (loads / counts[:, None])
    target = spread(lower * (values - means), upper * (values - means)).sum(axis=0)
    variance = (weights * (values - trend.levels - trend.gains * shape) ** 2).sum() / counts.sum()
    bends = np.diff(np.eye(KNOTS), 2, axis=0)
    stiffness = STRAIGHT_PENALTY * counts.sum() if straight else 1e-2 + BEND_PENALTY * variance
    profile = np.linalg.solve(normal + stiffness * bends.T @ bends + 1e-6 * np.eye(KNOTS), target)
    return Trend(trend.sources, means - loads @ profile / counts, trend.gains, trend.knots, profile)
