"""Finding the rings of a distorted constellation that the pilots never excited.

A ring is the set of points with one amplitude, and an amplifier gives each ring its own gain.
Constant-modulus pilots show the gain at one amplitude only, so the rest must come from data.
"""

import numpy as np

from ...._checks import joined, parts
from ....inference.evidence import Alphabets, Evidence
from ....inference.gain_curves import GainCurves

# A point of unit-power symbols with more posterior variance than this counts as unseen. Noise on
# pilots that cover its ring leaves far less.
_UNSEEN_VAR = 0.02

# The numbers below trade time against the chance of a wrong labelling. None is derived.
_LEAST_PER_POINT = 4  # symbols: with fewer, clusters cannot be told from chance
_SYMBOLS, _SYMBOLS_PER_POINT = 768, 8  # the search takes the larger number
_SCREENING_SYMBOLS, _SCREENING_STEPS = 256, 2  # while there are many candidates, fewer symbols do
_FINALISTS = 4
_EM_STEPS = 12

# The starting curves' exponents run from near-hard limiting (-1) to slight expansion, with a phase
# shift of either sign, in radians for each factor of e in amplitude.
_AM_AM = np.linspace(-0.9, 0.15, 8)
_AM_PM = np.linspace(-0.45, 0.45, 7)
_LINEAR_POWER = 0.15  # below about this input power, a starting curve flattens as an amplifier does
_START_PRECISION = 1e3  # summed over the points: enough to pull the prior onto a starting curve
# A start is only roughly right, so its first E step allows this much more noise, over the order.
# The squared distance between QAM points is about 6 / order.
_START_VAR = 0.15


def has_unseen_rings(alphabets: Alphabets) -> np.ndarray:
    """Which users have points that the pilots left uncertain."""
    return alphabets.spread.max(axis=1) > _UNSEEN_VAR


def find_unseen_rings(curves: GainCurves, evidence: Evidence) -> GainCurves:
    """Fit the gain curves of users with unseen rings to their equalized symbols.

    Returns `curves` itself if no ring is unseen, or if there are too few symbols.
    """
    features = curves.point_features()
    alphabets, rms = curves.alphabets(features)
    users = np.flatnonzero(has_unseen_rings(alphabets)).tolist()
    if not users or len(evidence.z) < _LEAST_PER_POINT * curves.order:
        return curves
    coefficients, covariance = curves.coefficients.copy(), curves.covariance.copy()
    z = joined(evidence.z)[: max(_SYMBOLS, _SYMBOLS_PER_POINT * curves.order)] * rms
    for user in users:
        noise_var = evidence.variance[user] * rms[user] ** 2
        best = _best_curve(curves.take([user]), features[user], z[:, user], noise_var)
        coefficients[user], covariance[user] = best.coefficients[0], best.covariance[0]
    return curves._replace(coefficients=coefficients, covariance=covariance)


def _best_curve(
    prior: GainCurves, features: np.ndarray, z: np.ndarray, noise_var: float
) -> GainCurves:
    """One user's most probable curve g, if its symbols z are a Gaussian mixture:

        p(z) = mean over the points x of CN(z; g(|x|) x, variance)

    Expectation maximisation (EM) from a linear amplifier can settle with clusters on the wrong
    points. So it runs from many starting curves, and the less probable are dropped on the way.
    The candidates take the place of users in `GainCurves`, so that all run at once.
    """
    candidates = _starting_curves(prior, features)
    variance = np.full(len(candidates.weights), noise_var + _START_VAR / prior.order)
    screening = z[: max(_SCREENING_SYMBOLS, _LEAST_PER_POINT * prior.order)]
    for step in range(_EM_STEPS):
        symbols = screening if step < _SCREENING_STEPS else z
        points, posterior, score = _e_step(prior, features, candidates, variance, symbols)
        kept = np.argsort(-score)[: _FINALISTS if step else len(score) // 3]
        candidates, variance = _m_step(
            prior, features, points[kept], posterior[kept], symbols, noise_var
        )
    *_, score = _e_step(prior, features, candidates, variance, z)
    return candidates.take([int(np.argmax(score))])


def _starting_curves(prior: GainCurves, features: np.ndarray) -> GainCurves:
    """A linear amplifier, and power laws g(a) = (a / the pilots' amplitude)^(AM/AM + j AM/PM)."""
    ideal = features[:, 0]
    exponents = np.append(0, np.add.outer(_AM_AM, 1j * _AM_PM))
    power_ratio = (np.abs(ideal) ** 2 + _LINEAR_POWER) / (prior.reference**2 + _LINEAR_POWER)
    points = ideal * np.exp(np.outer(exponents, np.log(power_ratio) / 2))
    precision = np.full(points.shape, _START_PRECISION / prior.order)
    return prior.take([0] * len(points)).observed(features[None], precision, precision * points)


def _e_step(
    prior: GainCurves,
    features: np.ndarray,
    candidates: GainCurves,
    variance: np.ndarray,
    z: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each candidate's points, each symbol's posterior over them, and its own log posterior."""
    points = candidates.weights @ features.T
    evidence = Evidence(
        parts(np.repeat(z[:, None], len(points), 1)), (2 / variance).repeat(2)[None]
    )
    posterior, log_likelihood = evidence.probabilities(Alphabets(points, np.zeros(points.shape)))
    change = candidates.coefficients - prior.coefficients
    penalty = np.sum(change.conj() * np.linalg.solve(prior.covariance[0], change.T).T, axis=1).real
    return points, posterior, log_likelihood - penalty


def _m_step(
    prior: GainCurves,
    features: np.ndarray,
    points: np.ndarray,
    posterior: np.ndarray,
    z: np.ndarray,
    noise_var: float,
) -> tuple[GainCurves, np.ndarray]:
    """Each candidate's new curve, and the mean of |z - point|^2, which is at least the noise."""
    counts, sums = posterior.sum(axis=2), joined(posterior @ parts(z[:, None]))[..., 0]
    cross_terms = np.sum(counts * np.abs(points) ** 2 - 2 * (sums * points.conj()).real, axis=1)
    variance = np.maximum(cross_terms / len(z) + np.mean(np.abs(z) ** 2), noise_var)
    precision = 1 / variance[:, None]
    priors = prior.take([0] * len(points))
    return priors.observed(features[None], counts * precision, sums * precision), variance
