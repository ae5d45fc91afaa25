"""Error covariances for the blend, fitted to its validation errors."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, expit

from ..._checks import Doubles
from ...state import COORDINATES, Array, Number, Size, saved
from ..modes import scatter
from .blend import CUES, Stack, Standardizer

# The share of the validation's errors that a 90% ellipse must hold. Later scans differ from the
# survey in more ways than validation can show, and on measured surveys that costs a few points.
NOMINAL, COVERAGE = 0.9, 0.92
TAIL_DEGREES = 5.0  # of the Student-t likelihood: a few wild errors must not set the sizes
SLOPE_PENALTY = 0.02
ROUNDNESS = 0.5  # a corridor's scans lie on a line, but its users do not
QUANTILE_PENALTY = 0.001
QUANTILE_SOFTNESS = 0.1


@saved(
    axes=Array(float, COORDINATES, Size("axes", local=True)),
    resolution=float,
    typical_var=Number(float, least=0),
    standardize=Standardizer,
    slopes=Array(float, CUES),
    shares=Array(float, Size("shapes")),
)
class Ellipses:
    """cov = exp(slopes . cues) * (a weighted sum of shapes), scaled to hold `COVERAGE`.

    The shapes are the estimates' scatter, the candidates' own covariances, and a circle. Their
    shares are fitted by likelihood, and the scale by quantile regression on the cues.
    """

    def __init__(self, stack: Stack, weights: Doubles, truth: Doubles, resolution: float) -> None:
        misses = stack.mean(weights) - truth
        # A coordinate that never varies has no error, and must not count as a degree of freedom.
        variances, axes = np.linalg.eigh(misses.T @ misses / len(misses))
        self.axes = axes[:, variances > resolution**2]
        self.resolution = resolution
        self.typical_var = float(np.median((misses**2).sum(axis=1))) + resolution**2
        self.standardize = Standardizer(stack.cues)
        cues, shapes = self._inputs(stack, weights)
        self.slopes, self.shares = np.zeros(cues.shape[1]), np.ones(shapes.shape[1])
        if self.axes.size:
            self._fit(cues, shapes, misses @ self.axes)

    def __call__(self, stack: Stack, weights: Doubles) -> Doubles:
        cov = self.axes @ self._mix(*self._inputs(stack, weights)) @ self.axes.T
        return (cov + cov.transpose(0, 2, 1)) / 2 + self.resolution**2 * np.eye(len(self.axes))

    def _inputs(self, stack: Stack, weights: Doubles) -> tuple[Doubles, Doubles]:
        disagreement = scatter(stack.positions, weights)[:, None]
        circle = np.broadcast_to(self.typical_var * np.eye(len(self.axes)), disagreement.shape)
        shapes = np.concatenate([circle, disagreement, stack.covs], axis=1)
        shapes = self.axes.T @ shapes @ self.axes
        rank = self.axes.shape[1]
        rounded = np.einsum("nsii,jk->nsjk", shapes, np.eye(rank) / max(rank, 1))
        return self.standardize(stack.cues), shapes + ROUNDNESS * (rounded - shapes)

    def _mix(self, cues: Doubles, shapes: Doubles) -> Doubles:
        return np.exp(cues @ self.slopes)[:, None, None] * np.tensordot(shapes, self.shares, (1, 0))

    def _fit(self, cues: Doubles, shapes: Doubles, misses: Doubles) -> None:
        rank, n_cues = misses.shape[1], cues.shape[1]

        def adopt(parameters: Doubles) -> Doubles:
            self.slopes, self.shares = parameters[:n_cues], np.exp(parameters[n_cues:])
            return self._mix(cues, shapes)

        def loss(parameters: Doubles) -> tuple[float, Doubles]:
            cov = adopt(parameters)
            precision = np.linalg.inv(cov)
            pulled = np.einsum("nij,nj->ni", precision, misses)
            squares = (pulled * misses).sum(axis=1)
            value = np.linalg.slogdet(cov)[1] + (TAIL_DEGREES + rank) * np.log(
                TAIL_DEGREES + squares
            )
            damping = (TAIL_DEGREES + rank) / (TAIL_DEGREES + squares)
            by_cov = precision - np.einsum("n,ni,nj->nij", damping, pulled, pulled)
            by_share = np.exp(cues @ self.slopes) @ np.einsum("nij,nsij->ns", by_cov, shapes)
            gradient = np.append((rank - damping * squares) @ cues, by_share * self.shares)
            gradient /= len(cues)
            gradient[:n_cues] += 2 * SLOPE_PENALTY * self.slopes
            return value.mean() + SLOPE_PENALTY * self.slopes @ self.slopes, gradient

        bounds = [(-2.0, 2.0)] * n_cues + [(-7.0, 5.0)] * shapes.shape[1]
        start = np.append(np.zeros(n_cues), np.full(shapes.shape[1], -2.0))
        found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 40}).x
        squares = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(adopt(found)), misses)
        excess = np.log(np.maximum(squares / chdtri(rank, 1 - NOMINAL), 1e-6))
        intercept, slopes = _quantile_line(cues, excess)
        self.slopes, self.shares = self.slopes + slopes, self.shares * np.exp(intercept)


def _quantile_line(cues: Doubles, values: Doubles) -> tuple[float, Doubles]:
    """The intercept and slopes of the plane that has `COVERAGE` of the values under it."""

    def loss(line: Doubles) -> tuple[float, Doubles]:
        above = (values - line[0] - cues @ line[1:]) / QUANTILE_SOFTNESS
        pinball = QUANTILE_SOFTNESS * (np.logaddexp(0, above) - (1 - COVERAGE) * above)
        pulls = (1 - COVERAGE - expit(above)) / len(values)
        gradient = np.append(pulls.sum(), pulls @ cues + 2 * QUANTILE_PENALTY * line[1:])
        return pinball.mean() + QUANTILE_PENALTY * line[1:] @ line[1:], gradient

    line = minimize(loss, np.zeros(1 + cues.shape[1]), jac=True, method="L-BFGS-B").x
    return float(line[0]), line[1:]
