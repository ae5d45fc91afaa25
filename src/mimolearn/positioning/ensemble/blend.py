"""Weights for the candidates' estimates that depend on the query."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax

from ..._checks import Doubles
from ...state import Array, Size, saved
from ..base import Indices
from .candidates import Prediction
from .distances import TINY

BIAS_PENALTY = 1e-4
# Each of these is its first value, plus its second over the number of units that were held out.
SLOPE_PENALTY = (2e-3, 0.2)
DIVERGENCE_PENALTY = (0.012, 0.1)  # the share of the error that a nat from the default must save
SEARCH_STEPS = 200  # a method that starts low needs over 100 to reach the weight that it earns
MEDIAN_STEPS = 4
ESTIMATES, CUES = Size("estimates"), Size("cues")


class Stack(NamedTuple):
    """All candidates' predictions for n queries, side by side.

    The cues say how hard each query is. They are the inputs of the blend's gating function.
    """

    positions: Doubles  # (n, estimates, d)
    floors: Doubles  # (n, estimates, floors)
    cues: Doubles  # (n, cues): logarithms of the misfits and of the covariances' sizes
    covs: Doubles  # (n, candidates that give one, d, d)

    @classmethod
    def gather(cls, predictions: list[Prediction], dimensions: int) -> "Stack":
        estimates = np.concatenate([each.estimates for each in predictions], axis=1)
        covs = np.stack([each.cov for each in predictions if each.cov is not None], axis=1)
        misfits = [each.misfit for each in predictions if each.misfit is not None]
        cues = np.log(np.column_stack([*misfits, np.einsum("ncii->nc", covs)]) + TINY)
        return cls(estimates[..., :dimensions], estimates[..., dimensions:], cues, covs)

    def mean(self, weights: Doubles) -> Doubles:
        return (weights[:, None] @ self.positions)[:, 0]


@saved(
    low=Array(float, CUES),
    high=Array(float, CUES),
    mean=Array(float, CUES),
    scale=Array(float, CUES, above=0),
)
class Standardizer:
    """Centres and scales cues, and keeps them near the range that validation saw."""

    def __init__(self, cues: Doubles) -> None:
        self.low, self.high = np.percentile(cues, [2, 99.9], axis=0)
        clipped = cues.clip(self.low, self.high)
        self.mean, self.scale = clipped.mean(axis=0), clipped.std(axis=0) + 1e-3

    def __call__(self, cues: Doubles) -> Doubles:
        return (cues.clip(self.low, self.high) - self.mean) / self.scale


@saved(
    prior=Array(float, ESTIMATES),
    standardize=Standardizer,
    slopes=Array(float, CUES + 1, ESTIMATES),
    trust=float,
)
class Blend:
    """The mean of the estimates under weights fitted for least mean error.

        weights = softmax(bias + slopes . cues + trust * log_distance)

    The distance is each estimate's from their weighted geometric median, so a negative `trust` lets
    the others outvote one that has gone astray.

    Validation cannot show how later devices differ, so the weights pay for their Kullback-Leibler
    divergence from a `default`. `units` counts the independent things held out, such as walks: a
    few can pin down only gentle slopes, and stay nearer the default.
    """

    def __init__(
        self, stack: Stack, truth: Doubles, cases: Indices, default: Doubles, units: int
    ) -> None:
        misses = stack.positions - truth[:, None]
        errors = np.linalg.norm(misses, axis=2)
        # Each case counts by its error relative to its best estimate's, or the hardest would rule.
        best = np.zeros(cases.max() + 1)
        for case in np.unique(cases):
            best[case] = errors[cases == case].mean(axis=0).min()
        misses /= (best[cases] + 1e-3 * errors.mean() + TINY)[:, None, None]
        constant = np.ones((len(truth), 1))
        biases = _least_error(misses, constant, np.zeros_like(errors), default, units)[0]
        self.prior = softmax(biases[0])
        self.standardize = Standardizer(stack.cues)
        self.slopes, self.trust = _least_error(misses, *self._inputs(stack), default, units)

    def weights(self, stack: Stack) -> Doubles:
        """Shape (n, estimates); each row sums to 1."""
        cues, log_distance = self._inputs(stack)
        return softmax(cues @ self.slopes + self.trust * log_distance, axis=1)

    def _inputs(self, stack: Stack) -> tuple[Doubles, Doubles]:
        positions = stack.positions
        weights = np.broadcast_to(self.prior, positions.shape[:2])
        for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration, softened near the median
            gaps = np.linalg.norm(positions - weights[:, None] @ positions, axis=2)
            gaps += np.median(gaps, axis=1, keepdims=True) + 1e-6
            weights = self.prior / gaps
            weights /= weights.sum(axis=1, keepdims=True)
        cues = np.column_stack([np.ones(len(positions)), self.standardize(stack.cues)])
        return cues, np.log(gaps)


def _least_error(
    misses: Doubles, cues: Doubles, log_distance: Doubles, default: Doubles, units: int
) -> tuple[Doubles, float]:
    """Slopes (cues, estimates), whose first row is the bias, and the trust."""
    shape, log_default = (cues.shape[1], misses.shape[1]), np.log(default / default.sum())
    slope_penalty, pull = (a + b / units for a, b in (SLOPE_PENALTY, DIVERGENCE_PENALTY))
    penalties = np.full(shape[0] * shape[1] + 1, slope_penalty)
    penalties[: shape[1]] = penalties[-1] = BIAS_PENALTY
    misses = np.ascontiguousarray(misses.transpose(2, 0, 1))

    def loss(parameters: Doubles) -> tuple[float, Doubles]:
        logits = cues @ parameters[:-1].reshape(shape) + parameters[-1] * log_distance
        log_weights = log_softmax(logits + log_default, axis=1)
        weights, gains = np.exp(log_weights), log_weights - log_default
        divergence = np.einsum("ne,ne->n", weights, gains)[:, None]
        miss = np.einsum("ne,dne->dn", weights, misses)
        square = (miss**2).sum(axis=0)[:, None]
        error = np.sqrt(square + 1e-4)
        pulls = (np.einsum("dne,dn->ne", misses, miss) - square) / error
        pulls = weights * (pulls + pull * (gains - divergence))
        gradient = np.append(cues.T @ pulls, (pulls * log_distance).sum()) / len(cues)
        value = np.mean(error + pull * divergence)
        return value + penalties @ parameters**2 / 2, gradient + penalties * parameters

    # Straying from the other estimates is never a merit, so the trust is not above 0.
    bounds = [(-np.inf, np.inf)] * (len(penalties) - 1) + [(-np.inf, 0.0)]
    start = np.zeros(len(penalties))
    found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": SEARCH_STEPS}).x
    slopes = found[:-1].reshape(shape)
    slopes[0] += log_default
    return slopes, float(found[-1])


def floor_weights(votes: Doubles, levels: Indices) -> Doubles:
    """Non-negative weights, summing to 1, for votes (n, estimates, floors): least squares."""
    count, estimates, floors = votes.shape
    design = votes.transpose(0, 2, 1).reshape(-1, estimates)
    # The ridge shares weight among estimates that validation cannot tell apart.
    design = np.vstack([design, np.sqrt(0.02 * count) * np.eye(estimates)])
    weights = nnls(design, np.append(np.eye(floors)[levels], np.zeros(estimates)))[0] + TINY
    return weights / weights.sum()
